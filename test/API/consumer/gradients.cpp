// Checks the gradient of a model's y0 by its x, float32[2,5], and prints it for an input of ones.
#include <lathe/Gradients.h>
#include <lathe/Session.h>

#include <iostream>

int main(int, char **argv) {
  const std::vector<float> ones(10, 1);
  const lathe::NamedTensors inputs{
      {"x", *lathe::Tensor::copy(lathe::DType::Float32, {2, 5}, ones.data(), 40)}};
  const auto check = lathe::checkGradients(argv[1], {"y0"}, {"x"}, inputs);
  if (!check || !check->passed || check->compared != 60)
    return 1;
  if (lathe::checkGradients(argv[1], {"y0"}, {"absent"}))
    return 2;
  if (!lathe::addGradients(argv[1], "gradients.tflite", {"y0"}, {"x"}))
    return 3;
  lathe::Session session = *lathe::Session::create(*lathe::Model::load("gradients.tflite"));
  const lathe::Tensor gradient = session.run(inputs)->at("grad_x");
  for (size_t i = 0; i < gradient.elementCount(); ++i)
    std::cout << static_cast<const float *>(gradient.data())[i] << "\n";
}
