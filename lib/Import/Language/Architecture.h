#pragma once

#include "Import/Language/Rotary.h"
#include "Kernels/UnaryKind.h"
#include "Tensor/Shape.h"

namespace lathe::lm {

/// The modules of a checkpoint. Those of a block follow its prefix and number.
struct Modules {
  std::string root = "model.";
  std::string embedding = "embed_tokens", blocks = "layers", lastNorm = "norm";
  /// Empty where there is none.
  std::string positions;
  /// One that holds them all, or one for each of queries, keys and values.
  std::vector<std::string> projections{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  std::string queryNorm, keyNorm, output = "self_attn.o_proj";
  /// The same for the gate and what it multiplies.
  std::vector<std::string> up{"mlp.gate_proj", "mlp.up_proj"};
  std::string down = "mlp.down_proj";
  std::string beforeAttention = "input_layernorm", afterAttention;
  std::string beforeMlp = "post_attention_layernorm", afterMlp;
};

/// A decoder-only transformer. The defaults are Llama's.
struct Architecture {
  int64_t vocabulary = 0, width = 0, mlpWidth = 0, heads = 0, keyHeads = 0, headSize = 0;
  int64_t mostTokens = 0;
  /// For each block, how many tokens a query sees; 0 for all before it.
  Shape windows;
  /// For the blocks without a window and with one. Without frequencies, positions are embedded.
  std::array<Rotary, 2> rotaries;
  Unary activation = Unary::Swish;
  bool isGated = true;
  bool hasTiedHead = false;
  bool projectionsHaveBias = false, outputHasBias = false, mlpHasBias = false;
  /// Whether weights are stored as [inputs, outputs].
  bool areWeightsTransposed = false;
  /// Layer norm, and not RMS norm.
  bool centres = false;
  double epsilon = 0;
  /// Added to the weights of each norm.
  double gainOffset = 0;
  double embeddingScale = 1;
  /// By block.
  std::vector<double> scoreScales;
  /// 0 for none.
  double scoreCap = 0, logitCap = 0;
  Modules modules;
};

/// Throws, naming it, on an architecture that is not known or a key that is not understood.
Architecture architectureOf(Settings &config);

} // namespace lathe::lm
