#include "Import/TensorFlow/Files/Graph.h"

#include "Support/Text.h"

namespace lathe::tf {

Edge::Edge(StringRef text) : isControl(text.starts_with("^")) {
  std::tie(node, output) = text.drop_front(isControl ? 1 : 0).split(':');
  const size_t colon = output.rfind(':');
  if (unsigned number = 0; !output.substr(colon + 1).getAsInteger(10, number)) {
    index = number;
    output = colon == StringRef::npos ? "" : output.take_front(colon);
  }
}

GraphNode::GraphNode(StringRef message) {
  forEachField(message, [&](int number, StringRef bytes) {
    if (number == wire::NodeDef::kNameFieldNumber)
      name = bytes;
    else if (number == wire::NodeDef::kOpFieldNumber)
      op = bytes;
    else if (number == wire::NodeDef::kInputFieldNumber)
      inputs.emplace_back(bytes);
    else if (number == wire::NodeDef::kAttrFieldNumber)
      attributes.push_back(entryOf(bytes));
  });
  LATHE_REQUIRE(!op.empty(), "the node ", quote(name), " has no op");
}

StringRef GraphNode::attribute(StringRef key) const {
  const auto *found =
      llvm::find_if(attributes, [&](const auto &entry) { return entry.first == key; });
  return found == attributes.end() ? "" : found->second;
}

Nodes::Nodes(ArrayRef<StringRef> all) : messages(all), parsed(all.size()) {
  positions.reserve(all.size());
  for (auto [position, message] : llvm::enumerate(all)) {
    const StringRef name = fieldOf(message, wire::NodeDef::kNameFieldNumber);
    LATHE_REQUIRE(positions.try_emplace(name, position).second, "two nodes are named ",
                  quote(name));
  }
}

const GraphNode &Nodes::operator[](size_t position) {
  if (!parsed[position])
    parsed[position] = std::make_unique<GraphNode>(messages[position]);
  return *parsed[position];
}

std::optional<size_t> Nodes::positionOf(StringRef name) const {
  const auto found = positions.find(name);
  return found == positions.end() ? std::nullopt : std::optional(found->second);
}

const GraphNode *Nodes::find(StringRef name) {
  const std::optional<size_t> position = positionOf(name);
  return position ? &(*this)[*position] : nullptr;
}

GraphFunction::GraphFunction(StringRef message)
    : signature(parse<wire::OpDef>(fieldOf(message, wire::FunctionDef::kSignatureFieldNumber))),
      nodes(fieldsOf(message, wire::FunctionDef::kNodeDefFieldNumber)) {
  llvm::DenseMap<StringRef, StringRef> returned;
  for (const StringRef entry : fieldsOf(message, wire::FunctionDef::kRetFieldNumber))
    returned.insert(entryOf(entry));
  for (const auto &output : signature.output_arg())
    results.emplace_back(returned.lookup(output.name()));
  for (const StringRef entry : fieldsOf(message, wire::FunctionDef::kControlRetFieldNumber))
    effects.emplace_back(entryOf(entry).second);
  for (const StringRef entry : fieldsOf(message, wire::FunctionDef::kAttrFieldNumber))
    if (const auto [key, value] = entryOf(entry); key == "_implements")
      implements = value;
}

Graph::Graph(Bytes message, StringRef opList)
    : bytes(std::move(message)), nodes(fieldsOf(bytes.view, wire::GraphDef::kNodeFieldNumber)),
      producer(parse<wire::VersionDef>(fieldOf(bytes.view, wire::GraphDef::kVersionsFieldNumber))
                   .producer()),
      opList(opList) {
  for (const StringRef part : fieldsOf(bytes.view, wire::GraphDef::kLibraryFieldNumber))
    for (const StringRef function : fieldsOf(part, wire::FunctionDefLibrary::kFunctionFieldNumber))
      library[fieldOf(fieldOf(function, wire::FunctionDef::kSignatureFieldNumber),
                      wire::OpDef::kNameFieldNumber)] = function;
}

GraphFunction &Graph::function(StringRef name) {
  const auto found = library.find(name);
  LATHE_REQUIRE(found != library.end(), "the function ", quote(name), " is missing");
  return functions.try_emplace(found->first, found->second).first->second;
}

std::optional<wire::OpDef> Graph::opDef(StringRef op) const {
  for (const StringRef definition : fieldsOf(opList, wire::OpList::kOpFieldNumber))
    if (fieldOf(definition, wire::OpDef::kNameFieldNumber) == op)
      return parse<wire::OpDef>(definition);
  return std::nullopt;
}

} // namespace lathe::tf
