include "Dialect/NN/IR/Base.td"

def PipelineOp : NN_Action<"pipeline", "A loop whose lookups, dense work and updates overlap",
    [RecursiveMemoryEffects, AttrSizedOperandSegments]> {
  let description = [{
    While `condition` holds for the control values, `address` gives their next ones and then the
    indices of each lookup. A lookup gathers rows of the table that `sources` names. `dense` takes
    the iteration's control values, the state and the rows; it gives the next state, and then the indices
    and the values of a scatter for each of the first `combines.size()` tables.

    Iteration i looks up while iteration i - 1 does its dense work and iteration i - 2 updates, so a lookup misses
    the updates of the two iterations before it. The results are the last control values, the last
    state and the updated tables.
  }];
  let arguments = (ins Variadic<AnyTensor>:$control, Variadic<AnyTensor>:$state,
    Variadic<AnyTensor>:$tables, DenseI64ArrayAttr:$sources,
    StrArrayAttr:$lookups_out_of_range, StrArrayAttr:$combines, StrArrayAttr:$updates_out_of_range);
  let results = (outs Variadic<AnyTensor>:$outputs);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$address, SizedRegion<1>:$dense);
  let assemblyFormat = [{
    `(` $control `)` `(` $state `)` `(` $tables `)` $condition `address` $address `dense` $dense
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    OutOfRange lookupPolicy(size_t lookup);
    OutOfRange updatePolicy(size_t table);
    /// Nothing if an update replaces its rows, which "" stands for.
    std::optional<Binary> combineOf(size_t table);
  }];
  let hasRegionVerifier = 1;
  let example = [{
    nn.pipeline (%a) () () { ^bb0(%x: tensor<i1>): nn.yield %x : (tensor<i1>) -> () }
    address { ^bb0(%x: tensor<i1>): nn.yield %x : (tensor<i1>) -> () }
    dense { ^bb0(%x: tensor<i1>): nn.yield : () -> () }
    {combines = [], lookups_out_of_range = [], sources = array<i64>, updates_out_of_range = []}
    : (tensor<i1>) -> tensor<i1>
  }];
}
