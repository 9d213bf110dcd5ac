// Keeps forks and the process's exit apart from work in LLVM.

#ifndef SOFTMAX_PYTHON_COMPILERSCOPE_H
#define SOFTMAX_PYTHON_COMPILERSCOPE_H

namespace softmaxpy {

/// A fork would leave LLVM's locks held for good in the child, and an exit
/// would destroy LLVM under a daemon thread. Both wait until none of these
/// lives, so the thread must not need the GIL meanwhile.
class CompilerScope {
public:
  CompilerScope();
  ~CompilerScope();
  CompilerScope(const CompilerScope &) = delete;
  CompilerScope &operator=(const CompilerScope &) = delete;

  /// Whether the interpreter is gone, and so LLVM may be going.
  bool isTooLate() const { return wasFinalized; }

  /// Call this once. False, with an exception, if it fails.
  static bool guardForkAndExit();

private:
  bool wasFinalized;
};

} // namespace softmaxpy

#endif // SOFTMAX_PYTHON_COMPILERSCOPE_H
