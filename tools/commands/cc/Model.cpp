// SPDX-License-Identifier: GPL-2.0

#include "Model.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace corral {
namespace {

constexpr uint64_t MaxBytes = 16 << 20;
constexpr unsigned MaxKnees = 16;
/// Without training: two instructions a cycle at 2.5 GHz, and 10 GB/s for a copy.
constexpr double InstructionNs = 0.2, CopiedByteNs = 0.1;

bool readTime(StringRef Text, double &Ns) { return !Text.getAsDouble(Ns) && Ns >= 0 && Ns < 1e18; }

bool readKnee(StringRef Word, Knee &Read) {
  auto [Time, Size] = Word.split('@');
  uint64_t Bytes;
  if (!readTime(Time, Read.ExtraNs) || Size.getAsInteger(10, Bytes))
    return false;
  Read.Bytes = Bytes;
  return true;
}

} // namespace

Model::Model(const char *Name, LLVMContext &Context) : Path(Name ? Name : "") {
  if (std::string Problem = Path.empty() ? "" : read(); !Problem.empty()) {
    Entries.clear();
    Context.emitError(describe("cannot be used: " + Problem));
  }
}

std::string Model::describe(const Twine &Text) const {
  std::string Line;
  raw_string_ostream Out(Line);
  printEscapedString(("the model " + Path + " " + Text).str(), Out);
  return Line;
}

std::string Model::read() {
  sys::fs::file_status Status;
  if (std::error_code Error = sys::fs::status(Path, Status))
    return Error.message();
  if (!sys::fs::is_regular_file(Status) || Status.getSize() > MaxBytes)
    return "it is not a file of at most 16 MiB";
  auto File = MemoryBuffer::getFile(Path);
  if (!File)
    return File.getError().message();
  StringRef Text = (*File)->getBuffer();
  Text.consume_front("\xef\xbb\xbf");

  // The checksum is of the lines, so that their endings may change.
  uint32_t Checksum = 0, Stated = 0;
  for (unsigned Number = 1; Number == 1 || !Text.empty(); Number++) {
    StringRef Line;
    std::tie(Line, Text) = Text.split('\n');
    Line = Line.rtrim();
    // Version 1 differs only in that it has no knees.
    if (Number == 1 && Line != "corral-beacon-model 1" && Line != "corral-beacon-model 2")
      return Line.starts_with("corral-beacon-model ") ? "it has a version other than 1 or 2"
                                                      : "it is not a model of beacons";
    if (Line.consume_front("end "))
      return Line.getAsInteger(16, Stated) || Stated != Checksum || !Text.trim().empty()
                 ? "it fails its checksum"
                 : "";
    if (Number > 1 && !readLine(Line))
      return "line " + std::to_string(Number) + " is damaged";
    Checksum = crc32(Checksum, arrayRefFromStringRef(Line));
  }
  return "it is cut short";
}

bool Model::readLine(StringRef Line) {
  SmallVector<StringRef> Words;
  Line.split(Words, ' ');
  uint64_t Id, Shape;
  Entry Read;
  while (Words.size() > 5 && Words.back().contains('@'))
    if (Read.Knees.size() == MaxKnees || !readKnee(Words.pop_back_val(), Read.Knees.emplace_back()))
      return false;
  if (Words.size() < 5 || Words[0].getAsInteger(16, Id) || Words[1].getAsInteger(16, Shape) ||
      !readTime(Words[3], Read.FixedNs))
    return false;
  for (StringRef Word : drop_begin(Words, 4)) {
    auto [Time, Trips] = Word.split('/');
    if (!readTime(Time, Read.IterationNs.emplace_back()))
      return false;
    if (Read.Trips.push_back(0); !Trips.empty() && Trips.getAsInteger(10, Read.Trips.back()))
      return false;
  }
  return Entries.emplace(std::pair(Id, Shape), std::move(Read)).second;
}

void Model::apply(Nest &Nest, ScalarEvolution &SE) const {
  auto Found = Entries.find({Nest.Id, Nest.Shape});
  Nest.IsTrained = Found != Entries.end() && Found->second.Trips.size() == Nest.Levels.size();
  if (!Nest.IsTrained) {
    if (auto Other = Entries.lower_bound({Nest.Id, 0});
        Other != Entries.end() && Other->first.first == Nest.Id)
      // Not a diagnostic: under -Werror, every edit of a loop would fail the build.
      errs() << "corral-cc: warning: " +
                    describe("is stale for a loop in " + Nest.function().getName() +
                             ", and is not used there") +
                    "\n";
    for (Level &Each : Nest.Levels)
      Each.IterationNs = Each.Source ? Each.Instructions * InstructionNs : CopiedByteNs;
    return;
  }
  Nest.FixedNs = Found->second.FixedNs;
  Nest.Knees = Found->second.Knees;
  for (auto [Each, Ns, Trips] : zip(Nest.Levels, Found->second.IterationNs, Found->second.Trips)) {
    Each.IterationNs = Ns;
    if (!Each.IsCounted)
      Each.Trips.Constant = SE.getConstant(Each.Trips.Constant->getType(), Trips);
  }
}

} // namespace corral
