// SPDX-License-Identifier: GPL-2.0

// The loops' times, from the file that `corralctl fit` writes.

#ifndef CORRAL_BEACON_MODEL_H
#define CORRAL_BEACON_MODEL_H

#include "Nest.h"
#include <map>

namespace corral {

class Model {
public:
  /// Without a `Path` the model is empty. A file that cannot be read whole fails the compilation.
  Model(const char *Path, LLVMContext &Context);

  /// Gives `Nest` its times and unknown trip counts, or else estimates from its instructions.
  void apply(Nest &Nest, ScalarEvolution &SE) const;

private:
  struct Entry {
    double FixedNs;
    SmallVector<double> IterationNs;
    SmallVector<uint64_t> Trips;
    SmallVector<Knee, 0> Knees;
  };

  std::string Path;
  /// By id and shape: programs with a file and a function of the same names can share a model.
  std::map<std::pair<uint64_t, uint64_t>, Entry> Entries;

  /// Returns an error message, or an empty string on success.
  std::string read();
  bool readLine(StringRef Line);
  std::string describe(const Twine &Text) const;
};

} // namespace corral

#endif
