// Both questions are one: can a sum of bounded multiples of the strides fall
// into a given window? A search from the largest stride down answers it.

#include "Overlap.h"

#include <algorithm>
#include <alloca.h>
#include <cstdlib>
#include <numeric>

using namespace softmaxrt;

constexpr int64_t kMaxBytes = int64_t{1} << 60;
/// A few milliseconds.
constexpr int64_t kMaxSteps = 100'000;

namespace {

/// Any multiple of `stride` from 0 to `most` times.
struct Term {
  int64_t stride, most;
};

/// The first and the last byte of a view.
struct Span {
  explicit Span(const View &view)
      : first(view.address), last(view.address + view.elementBytes - 1) {
    for (int64_t dim = 0; dim < view.rank; ++dim)
      (view.strides[dim] < 0 ? first : last) +=
          (view.sizes[dim] - 1) * view.strides[dim] * view.elementBytes;
  }

  int64_t first, last;
};

/// Terms by falling stride, in memory that the caller provides.
struct Sum {
  /// Adds a term for each dimension that leads anywhere. Strides are in
  /// `unit`s.
  void add(const View &view, int64_t unit);
  /// The largest value of the terms from `from` on.
  int64_t getMost(int64_t from) const;
  /// Whether the terms from `from` on can add up to a value in `[low, high]`.
  Overlap reaches(int64_t from, int64_t low, int64_t high);

  Term *terms;
  int64_t count = 0, steps = 0;
};

} // namespace

void Sum::add(const View &view, int64_t unit) {
  for (int64_t dim = 0; dim < view.rank; ++dim) {
    if (view.sizes[dim] == 1 || view.strides[dim] == 0)
      continue;
    Term term{std::abs(view.strides[dim]) * unit, view.sizes[dim] - 1};
    int64_t at = count++;
    for (; at > 0 && terms[at - 1].stride < term.stride; --at)
      terms[at] = terms[at - 1];
    terms[at] = term;
  }
}

int64_t Sum::getMost(int64_t from) const {
  int64_t most = 0;
  for (int64_t at = from; at < count; ++at)
    most += terms[at].stride * terms[at].most;
  return most;
}

/// The least count of `stride`s, 0 or more, that is at least `number`.
static int64_t countToReach(int64_t number, int64_t stride) {
  return number <= 0 ? 0 : (number - 1) / stride + 1;
}

Overlap Sum::reaches(int64_t from, int64_t low, int64_t high) {
  int64_t most = getMost(from);
  if (high < 0 || low > most)
    return Overlap::None;
  if (low <= 0 || high >= most)
    return Overlap::Certain;
  if (++steps > kMaxSteps)
    return Overlap::Undecided;

  // Wherever the terms are cut in two, the first ones give a multiple of their
  // common divisor, and the others must bridge the gap to the window.
  for (int64_t at = from, divisor = 0, rest = most; at < count; ++at) {
    divisor = std::gcd(divisor, terms[at].stride);
    rest -= terms[at].stride * terms[at].most;
    if (countToReach(low - rest, divisor) > high / divisor)
      return Overlap::None;
  }

  Term first = terms[from];
  for (++from; from < count && terms[from].stride == first.stride; ++from)
    first.most += terms[from].most;
  int64_t last = std::min(first.most, high / first.stride);
  for (int64_t times = countToReach(low - getMost(from), first.stride);
       times <= last; ++times) {
    int64_t taken = times * first.stride;
    if (Overlap found = reaches(from, low - taken, high - taken);
        found != Overlap::None)
      return found;
  }
  return Overlap::None;
}

bool softmaxrt::isAddressable(const View &view) {
  __int128_t elements = 1;
  for (int64_t dim = 0; dim < view.rank; ++dim) {
    __int128_t reach = __int128_t{view.sizes[dim] - 1} * view.strides[dim];
    elements += reach < 0 ? -reach : reach;
  }
  return elements <= kMaxBytes && elements * view.elementBytes <= kMaxBytes;
}

/// Two elements meet if their indices differ by some `d` with
/// `sum(d * stride) = 0`. Let the first `d` that is not 0 be positive. Each
/// later one is in `[-most, most]`, and is counted from the lower end.
Overlap softmaxrt::findOverlap(const View &view) {
  Sum sum{static_cast<Term *>(alloca((view.rank + 1) * sizeof(Term)))};
  sum.add(view, 1);
  int64_t later = 0;
  for (int64_t at = sum.count - 1; at >= 0; --at) {
    Term &term = sum.terms[at];
    auto [stride, most] = term;
    term.most = most - 1;
    if (Overlap found = sum.reaches(at, later - stride, later - stride);
        found != Overlap::None)
      return found;
    term.most = 2 * most;
    later += stride * most;
  }
  return Overlap::None;
}

/// Counts `a` up from its first byte and `b` down from its last. They meet if
/// both ways together, and some bytes within the two elements, close the gap.
Overlap softmaxrt::findOverlap(const View &a, const View &b) {
  Span ofA(a), ofB(b);
  if (ofA.last < ofB.first || ofB.last < ofA.first)
    return Overlap::None;
  Sum sum{static_cast<Term *>(alloca((a.rank + b.rank + 1) * sizeof(Term)))};
  sum.add(a, a.elementBytes);
  sum.add(b, b.elementBytes);
  int64_t gap = ofB.last - ofA.first;
  return sum.reaches(0, gap - (a.elementBytes - 1) - (b.elementBytes - 1), gap);
}
