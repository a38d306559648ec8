#include "API/Bridge.h"

namespace lathe::api {

v1::Tensor toPublic(Tensor tensor) {
  v1::Tensor result;
  Access::stateOf(result) = std::make_shared<TensorState>(TensorState{std::move(tensor)});
  return result;
}

const Tensor &fromPublic(const v1::Tensor &tensor) {
  static const Tensor none;
  return tensor ? Access::stateOf(tensor)->tensor : none;
}

void setFlags(const Flags &flags, const v1::Options &options) {
  for (const auto &[name, value] : options)
    setFlag(flags, name, value);
}

v1::Error currentError() {
  try {
    throw;
  } catch (const nn::Timeout &error) {
    return {v1::ErrorCode::Deadline, error.what()};
  } catch (const Error &error) {
    return {static_cast<v1::ErrorCode>(error.kind), error.what()};
  } catch (const std::bad_alloc &) {
    return {v1::ErrorCode::Input, "out of memory"};
  } catch (const std::exception &error) {
    return {v1::ErrorCode::Input, error.what()};
  }
}

} // namespace lathe::api
