#include "lathe/Session.h"

#include "Native.h"

#include <nanobind/ndarray.h>

namespace lathe::python {
namespace {

template <typename T>
T valueOf(v1::Result<T> result) {
  if (!result)
    raise(result.error());
  return *std::move(result);
}

nb::object elementsOf(const v1::Tensor &tensor) {
  if (tensor.dtype() == v1::DType::String) {
    nb::list strings;
    for (const std::string_view text : tensor.strings())
      strings.append(bytesOf(text));
    return strings;
  }
  const nb::capsule owner(new v1::Tensor(tensor),
                          [](void *held) noexcept { delete static_cast<v1::Tensor *>(held); });
  return nb::ndarray<nb::numpy, uint8_t>(tensor.data(), {tensor.byteCount()}, owner).cast();
}

class Session {
public:
  Session(const RawModel &source, const RawOptions &loading, const RawOptions &running)
      : model(detached([path = textOf(source.first), options = optionsOf(loading),
                        content = source.second ? std::optional(textOf(*source.second))
                                                : std::nullopt]() mutable {
          return content ? v1::Model::fromBytes(std::move(*content), options)
                         : v1::Model::load(path, options);
        })),
        session(valueOf(v1::Session::create(model, optionsOf(running)))) {}

  /// Each signature's key, with the name and the dtype's number of each input.
  [[nodiscard]] nb::dict inputs() const {
    nb::dict all;
    for (const v1::Signature &signature : model.signatures()) {
      nb::dict ports;
      for (const v1::Port &port : signature.inputs)
        ports[bytesOf(port.name)] = static_cast<int>(port.dtype);
      all[bytesOf(signature.key)] = ports;
    }
    return all;
  }

  std::vector<RawTensor> run(const std::vector<RawTensor> &raw, const nb::bytes &signature,
                             unsigned threads) {
    v1::NamedTensors given;
    for (const auto &[name, dtype, shape, elements] : raw)
      given[textOf(name)] = borrow(static_cast<v1::DType>(dtype), shape, elements);
    const v1::RunOptions options{.signature = textOf(signature), .threads = threads};
    std::vector<RawTensor> results;
    for (const auto &[name, tensor] : detached([&] { return session.run(given, options); }))
      results.emplace_back(bytesOf(name), static_cast<int>(tensor.dtype()),
                           v1::Shape(tensor.shape().begin(), tensor.shape().end()),
                           elementsOf(tensor));
    return results;
  }

private:
  v1::Model model;
  v1::Session session;
};

} // namespace

v1::Tensor borrow(v1::DType dtype, const v1::Shape &shape, const nb::object &elements) {
  if (dtype == v1::DType::String) {
    std::vector<std::string> strings;
    for (const nb::handle item : elements)
      strings.push_back(textOf(nb::cast<nb::bytes>(item)));
    return valueOf(v1::Tensor::ofStrings(shape, std::move(strings)));
  }
  const auto array = nb::cast<nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>>(elements);
  if (array.size() == 0)
    return valueOf(v1::Tensor::zeros(dtype, shape));
  // The deleter holds the array, which takes the GIL itself when it is dropped.
  return valueOf(v1::Tensor::borrow(dtype, shape, const_cast<uint8_t *>(array.data()), array.size(),
                                    [array] {}));
}

void bindSession(nb::module_ &module) {
  nb::list dtypes;
  for (int i = 0; i <= static_cast<int>(v1::DType::String); ++i)
    dtypes.append(v1::nameOf(static_cast<v1::DType>(i)));
  module.attr("dtypes") = dtypes;
  nb::class_<Session>(module, "Session")
      .def(nb::init<const RawModel &, const RawOptions &, const RawOptions &>())
      .def("inputs", &Session::inputs)
      .def("run", &Session::run);
}

} // namespace lathe::python
