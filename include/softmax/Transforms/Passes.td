#ifndef SOFTMAX_TRANSFORMS_PASSES_TD
#define SOFTMAX_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar remarksOption = Option<"remarks", "remarks", "bool", "false",
                              "Also emit each remark as a diagnostic">;

def LowerStableHLOPass : Pass<"softmax-lower-stablehlo"> {
  let summary = "Turn StableHLO into linalg, tensor, arith and scf";
  let description = [{
    Inlines the functions that JAX has made, and lowers each op that has a rule.
    Any other stays as it is. Only our own tools can read StableHLO, and the passes
    that lower run this one first.
  }];
}

def RaisePass : Pass<"softmax-raise"> {
  let summary = "Turn softmax and its kin in linalg into named ops and row programs";
  let description = [{
    Raises each `linalg.softmax` on tensors, and each connected group of
    elementwise, broadcast and reduction ops around a sum of exponentials.
    Attention, with both of its products, becomes one row program that contracts.
    It reads linalg, `arith` and `math` on tensors, and StableHLO, in any block. All
    other IR stays as it is.
  }];
  let options = [
    remarksOption,
    Option<"forHost", "for-host", "bool", "false",
           "Take only what gains from it, since a good compiler has the rest">
  ];
  let dependentDialects = ["SoftmaxDialect"];
}

def DifferentiatePass : Pass<"softmax-differentiate", "ModuleOp"> {
  let summary = "Derive gradients, as row programs";
  let description = [{
    Replaces each `softmax.gradient` and `softmax.saved`. In a module that has
    neither, each public function `@f` gains `@f_gradient`, which takes the
    arguments and a cotangent for each float result, and gives the gradient of each
    float tensor among the arguments. It raises and decomposes first. Like those of
    `--softmax-decompose`, the formulas may overflow until `--softmax-stabilize` has run.
  }];
  let options = [
    Option<"onRequest", "on-request", "bool", "false", "Add no function">
  ];
  let dependentDialects = ["SoftmaxDialect", "func::FuncDialect"];
}

def DecomposePass : Pass<"softmax-decompose"> {
  let summary = "Turn named ops into row programs";
  let description = [{
    Writes each named op as its textbook formula, which overflows until
    `--softmax-stabilize` has run, and fuses the elementwise ops around it in.
    No later pass knows a named op.
  }];
  let options = [remarksOption];
  let dependentDialects = ["SoftmaxDialect"];
}

def ConvertToRowsPass : Pass<"softmax-internal-convert-to-rows"> {
  let summary = "Internal: make a row program of each named op, and of each elementwise op near one";
  let options = [
    remarksOption,
    Option<"namedOnly", "named-only", "bool", "false", "Leave the elementwise ops">
  ];
  let dependentDialects = ["SoftmaxDialect"];
}

def FuseRowsPass : Pass<"softmax-internal-fuse-rows"> {
  let summary = "Internal: join row programs that read each other, also across reshapes";
  let options = [remarksOption];
  let dependentDialects = ["SoftmaxDialect"];
}

def SimplifyMasksPass : Pass<"softmax-internal-simplify-masks"> {
  let summary = "Internal: write attention's masks as selects of -inf, so that dead tiles are found";
  let dependentDialects = ["SoftmaxDialect"];
}

def RecognizePass : Pass<"softmax-internal-recognize"> {
  let summary = "Internal: write a max-subtraction in arith ops as softmax.pivot and softmax.shift";
}

def StabilizePass : Pass<"softmax-stabilize"> {
  let summary = "Compute each formula as if the exponent never ran out";
  let description = [{
    Carries each exponential as a significand and an exponent, for as far as
    leaving the range could change a result. A sum trades the exponents that vary
    along its row for their maximum, and exponents that cancel cost nothing. Ops on
    tensors that need it become row programs, and a loop or a branch passes both
    parts on. Where an exponential reaches an op that has no rule, a warning names that op.
  }];
  let options = [
    remarksOption,
    Option<"strict", "strict", "bool", "false", "Make that warning an error">
  ];
  let dependentDialects = ["SoftmaxDialect"];
}

def OutlinePass : Pass<"softmax-outline", "ModuleOp"> {
  let summary = "Move what is ours into functions of its own, and leave the rest to a host";
  let description = [{
    Raises what gains from it, decomposes named ops and stabilizes. Then it moves
    each row program into a function, and leaves a call among the host's ops, which
    stay as they are. The functions are private, have `softmax.outlined`, and take
    a scalar as a tensor of rank 0. The location of a call is fused from those of
    the ops that it covers.
  }];
  let options = [
    remarksOption,
    Option<"strict", "strict", "bool", "false", "As for --softmax-stabilize">
  ];
  let dependentDialects = ["SoftmaxDialect", "func::FuncDialect"];
}

def FuseOnlinePass : Pass<"softmax-fuse-online"> {
  let summary = "Fuse max, exp and sum into online reductions";
  let description = [{
    Turns `sum(w * exp(s - max(s)))` into `softmax.online_sum`, which needs one
    sweep of the row where the maximum and the sum needed two. With `s - max(s)`
    as a factor, as in entropy, it becomes `softmax.online_moment`.
  }];
  let options = [remarksOption];
}

def BoundMasksPass : Pass<"softmax-bound-masks"> {
  let summary = "Find at run time which keys a mask leaves to each query";
  let description = [{
    For attention and its gradients, where a mask is no comparison of positions: adds
    a small row program with a `softmax.survey` of each query's keys, and gives its
    results to `softmax.needs_mask`. The generators then skip the tiles that are
    hidden, and do not read the mask for those that it leaves as they are.
  }];
  let options = [remarksOption];
  let dependentDialects = ["SoftmaxDialect"];
}

def SchedulePass : Pass<"softmax-schedule"> {
  let summary = "Choose GPU schedules for row programs";
  let description = [{
    Gives each row program the schedules that the tuning table lists for its
    shape and types. A row program that has a schedule keeps it.
  }];
  let options = [
    Option<"arch", "arch", "std::string", "\"sm_90\"", "sm_80, sm_90 or sm_90a">,
    Option<"tuning", "tuning", "std::string", "",
           "A tuning file to use in place of the built-in table">,
    remarksOption
  ];
}

#endif // SOFTMAX_TRANSFORMS_PASSES_TD
