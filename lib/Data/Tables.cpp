#include "Data/Tables.h"

#include "llvm/ADT/StringExtras.h"

#include <charconv>

namespace lathe {
namespace {

struct Line {
  int64_t number = 1;
  std::vector<std::string> cells;
};
using Lines = std::vector<Line>;

/// Takes a cell as RFC 4180 has it off the text. No CSV library is in both Debian and conda-forge.
std::string takeCell(StringRef &text, char delimiter) {
  auto isEnd = [&](char c) { return c == delimiter || c == '\r' || c == '\n'; };
  std::string cell;
  text = text.drop_while([&](char c) { return !isEnd(c) && llvm::isSpace(c); });
  while (text.consume_front("\"")) {
    const size_t end = text.find('"');
    LATHE_REQUIRE(end != StringRef::npos, "a quotation mark is never closed");
    cell += text.take_front(text.substr(end).starts_with("\"\"") ? end + 1 : end);
    text = text.drop_front(end + 1);
  }
  const StringRef rest = text.take_until(isEnd);
  text = text.drop_front(rest.size());
  return StringRef(cell += rest).trim().str();
}

/// Without the empty lines.
Lines split(StringRef text, char delimiter) {
  Lines lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    Line &line = lines.emplace_back(Line{number});
    within(cat("line ", number), [&] {
      do
        line.cells.push_back(takeCell(text, delimiter));
      while (text.consume_front({&delimiter, 1}));
    });
    text.consume_front("\r");
    text.consume_front("\n");
  }
  for (Line &line : lines)
    if (delimiter == ' ')
      llvm::erase(line.cells, "");
  std::erase_if(lines, [](const Line &line) {
    return llvm::all_of(line.cells, std::mem_fn(&std::string::empty));
  });
  return lines;
}

std::optional<double> numberIn(StringRef cell, bool hasDecimalComma) {
  if (cell.equals_insensitive("true") || cell.equals_insensitive("false"))
    return cell.size() == 4;
  cell.consume_front("+");
  std::string text = cell.str();
  if (hasDecimalComma && cell.contains('.'))
    return std::nullopt;
  if (hasDecimalComma)
    llvm::replace(text, ',', '.');
  double number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  return problem == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                    : std::nullopt;
}

class Table {
public:
  Table(const std::string &text, ArrayRef<nn::Port> inputs) : inputs(inputs) {
    // The last line is data, whatever stands above the table. Commas may be decimal ones.
    const StringRef last =
        StringRef(text).rtrim().substr(StringRef(text).rtrim().find_last_of("\r\n") + 1);
    const StringRef delimiters = "\t;|, ";
    const char *found = llvm::find_if(delimiters, [&](char c) { return last.contains(c); });
    const char delimiter = found == delimiters.end() ? ',' : *found;
    lines = split(text, delimiter);
    for (const Line &line : lines)
      hasDecimalComma |= delimiter != ',' && llvm::any_of(line.cells, [](StringRef cell) {
                           return cell.contains(',') && numberIn(cell, true);
                         });
    takeHeader();
  }

  Arrays arrays() {
    Arrays arrays;
    Shape others;
    for (int64_t column = 0; column < width(); ++column) {
      const std::string name = column < std::ssize(header) ? header[column] : "column";
      const auto *port = llvm::find_if(inputs, [&](const nn::Port &p) { return p.name == name; });
      if (port != inputs.end() && (inputs.size() > 1 || widthOf(*port) == 1))
        arrays.push_back(arrayOf(*port, column));
      else if (isLabel(name))
        addLabels(arrays, column);
      else if (!isIndex(column, name))
        others.push_back(column);
    }
    for (const nn::Port &port : inputs) {
      if (llvm::any_of(arrays, [&](const StoredArray &a) { return a.name == port.name; }))
        continue;
      LATHE_REQUIRE(inputs.size() == 1, "no column is named for the input ", quote(port.name), "; ",
                    header.empty() ? "it has no header" : "it has " + quoteAll(header));
      arrays.push_back(arrayOf(port, others));
    }
    return arrays;
  }

private:
  [[nodiscard]] int64_t width() const { return std::ssize(lines[0].cells); }

  static bool isLabel(StringRef name) {
    return llvm::is_contained({"label", "labels", "class", "target"}, StringRef(name.lower()));
  }
  /// As pandas writes it.
  [[nodiscard]] bool isIndex(int64_t column, StringRef name) const {
    return (column == 0 && (name.empty() || name == "Unnamed: 0")) ||
           llvm::all_of(lines, [&](const Line &line) {
             return column >= std::ssize(line.cells) || line.cells[column].empty();
           });
  }

  /// The elements of one sample; kDynamic if that is open.
  static int64_t widthOf(const nn::Port &port) {
    const Shape shape = nn::specOf(port.type).shape.value_or(Shape{1, kDynamic});
    return elementCount(
        Dims(shape).drop_front(!shape.empty() && (shape.size() > 1 || shape[0] == kDynamic)));
  }

  [[nodiscard]] bool isHeading(const Line &line) const {
    auto namesInput = [&](StringRef cell) {
      return llvm::any_of(inputs, [&](const nn::Port &port) { return port.name == cell; });
    };
    // pandas numbers columns that have no names.
    const auto named = ArrayRef(line.cells).drop_front(line.cells[0].empty());
    const bool isCount = &line == lines.data() && named.size() > 2 &&
                         llvm::all_of(llvm::enumerate(named), [](auto cell) {
                           return cell.value() == std::to_string(cell.index());
                         });
    return isCount || line.cells[0] == "#" || line.cells[0].starts_with("# ") ||
           llvm::any_of(line.cells, namesInput) || llvm::any_of(line.cells, isLabel) ||
           llvm::none_of(line.cells, [&](StringRef cell) {
             return numberIn(cell, true) || numberIn(cell, false);
           });
  }

  /// Titles may stand above it, and units below.
  void takeHeader() {
    const bool takesText = llvm::any_of(
        inputs, [](const nn::Port &port) { return nn::dtypeOf(port.type) == DType::String; });
    size_t count = 0;
    while (count < (takesText ? 1 : lines.size()) && count < lines.size() &&
           isHeading(lines[count]))
      ++count;
    auto names = [](const Line &line) {
      return std::ssize(line.cells) - llvm::count(line.cells, "");
    };
    if (count > 0)
      header = std::ranges::max(ArrayRef(lines).take_front(count), {}, names).cells;
    lines.erase(lines.begin(), lines.begin() + static_cast<std::ptrdiff_t>(count));
    LATHE_REQUIRE(!lines.empty(), "it holds no rows of numbers");
    if (!header.empty() && header[0].starts_with('#'))
      header[0] = StringRef(header[0]).ltrim("# ").str();
    if (std::ssize(header) == width() + 1 && header[0].empty())
      header.erase(header.begin());
    if (std::ssize(header) != width())
      header.clear();
    for (const Line &line : lines)
      LATHE_REQUIRE(std::ssize(line.cells) == width(), "line ", line.number, " has ",
                    counted(line.cells.size(), "cell"), ", and line ", lines[0].number, " has ",
                    width());
  }

  [[nodiscard]] std::vector<double> numbersIn(Dims columns) const {
    std::vector<double> numbers;
    for (const Line &line : lines)
      for (const int64_t column : columns) {
        const std::string &cell = line.cells[column];
        const std::optional<double> number = numberIn(cell, hasDecimalComma);
        LATHE_REQUIRE(number, "line ", line.number, ", column ",
                      header.empty() ? cat(column + 1) : quote(header[column]), ": ",
                      cell.empty() ? "the cell is empty" : quote(cell) + " is not a plain number",
                      hasDecimalComma && StringRef(cell).contains('.')
                          ? ", as others have a decimal comma"
                          : "");
        numbers.push_back(*number);
      }
    return numbers;
  }

  /// Classes that are given by name tell nothing of the model's numbers for them.
  void addLabels(Arrays &arrays, int64_t column) const {
    if (numberIn(lines[0].cells[column], hasDecimalComma))
      arrays.push_back(
          {kLabels.str(),
           DType::F64,
           {std::ssize(lines)},
           Tensor::ofDoubles(DType::F64, std::ssize(lines), numbersIn(column)).bytes()});
  }

  [[nodiscard]] StoredArray arrayOf(const nn::Port &port, Dims columns) const {
    const Spec spec = nn::specOf(port.type);
    const int64_t count = std::ssize(columns);
    const int64_t known = elementCount(llvm::map_to_vector(
        spec.shape.value_or(Shape()), [](int64_t size) { return size == kDynamic ? 1 : size; }));
    const int64_t wanted = widthOf(port);
    LATHE_REQUIRE(
        wanted == kDynamic ? count > 0 && known > 0 && count % known == 0 : wanted == count,
        "it has ", counted(count, "column"), " for the input ", quote(port.name), ", which is ",
        spec, "; take out the others, or name the one with the classes 'label'");
    // A row of the batch, whose first open size takes up what is left.
    Shape shape = spec.shape.value_or(Shape{1, kDynamic});
    if (!shape.empty() && (shape.size() > 1 || shape[0] == kDynamic))
      shape.erase(shape.begin());
    for (int64_t rest = count / std::max<int64_t>(1, known); int64_t &size : shape)
      size = size == kDynamic ? std::exchange(rest, 1) : size;
    shape.insert(shape.begin(), std::ssize(lines));
    if (spec.dtype != DType::String)
      return {port.name, DType::F64, shape,
              Tensor::ofDoubles(DType::F64, shape, numbersIn(columns)).bytes()};
    std::vector<std::string> texts;
    for (const Line &line : lines)
      for (const int64_t column : columns)
        texts.push_back(line.cells[column]);
    return {port.name, DType::String, shape, {}, Tensor::ofStrings(shape, std::move(texts))};
  }

  ArrayRef<nn::Port> inputs;
  std::vector<std::string> header;
  Lines lines;
  bool hasDecimalComma = false;
};

} // namespace

bool isTableFile(StringRef path) {
  return llvm::is_contained({"csv", "tsv"}, StringRef(path.rsplit('.').second.lower()));
}

Arrays readTable(const std::string &path, ArrayRef<nn::Port> inputs) {
  const std::string text = asUtf8(mapFile(path).view);
  return within("cannot read " + quote(path), [&] { return Table(text, inputs).arrays(); });
}

} // namespace lathe
