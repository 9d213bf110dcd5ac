#ifndef SOFTMAX_TRANSFORMS_PASSES_TD
#define SOFTMAX_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar remarksOption = Option<"remarks", "remarks", "bool", "false",
                              "Emit a remark for each decision">;

def RaisePass : Pass<"softmax-raise"> {
  let summary = "Turn softmax and its kin in linalg into named ops and row programs";
  let description = [{
    Raises each `linalg.softmax` on tensors, and each connected group of
    elementwise, broadcast and reduction ops around a sum of exponentials.
    Attention, with both of its products, becomes one row program that contracts.
    All other IR stays as it is.
  }];
  let options = [
    remarksOption,
    Option<"forHost", "for-host", "bool", "false",
           "Take only what gains from it, since a good compiler has the rest">
  ];
  let dependentDialects = ["SoftmaxDialect"];
}

def DecomposePass : Pass<"softmax-decompose"> {
  let summary = "Turn named ops into row programs";
  let description = [{
    Writes each named op as its textbook formula, which overflows until
    `--softmax-stabilize` has run, and fuses the elementwise ops around it in.
    No later pass knows a named op. It runs the next three passes in turn.
  }];
  let options = [remarksOption];
  let dependentDialects = ["SoftmaxDialect"];
}

def ConvertToRowsPass : Pass<"softmax-internal-convert-to-rows"> {
  let summary = "Make a row program of each named op, and of each elementwise op near one";
  let options = [remarksOption];
  let dependentDialects = ["SoftmaxDialect"];
}

def FuseRowsPass : Pass<"softmax-internal-fuse-rows"> {
  let summary = "Join row programs that read each other, also across reshapes";
  let options = [remarksOption];
  let dependentDialects = ["SoftmaxDialect"];
}

def SimplifyMasksPass : Pass<"softmax-internal-simplify-masks"> {
  let summary = "Write attention's masks as selects of -inf, so that dead tiles are found";
  let dependentDialects = ["SoftmaxDialect"];
}

def RecognizePass : Pass<"softmax-internal-recognize"> {
  let summary = "Write a max-subtraction in arith ops as softmax.pivot and softmax.shift";
}

def StabilizePass : Pass<"softmax-stabilize"> {
  let summary = "Compute each formula as if the exponent never ran out";
  let description = [{
    Carries each exponential as a significand and an exponent, for as far as
    leaving the range could change a result. A sum trades the exponents that vary
    along its row for their maximum, and exponents that cancel cost nothing. Ops on
    tensors that need it become row programs. Where an exponential reaches an op
    that has no rule, a warning names that op.
  }];
  let options = [
    remarksOption,
    Option<"strict", "strict", "bool", "false", "Make that warning an error">
  ];
  let dependentDialects = ["SoftmaxDialect"];
}

def OutlinePass : Pass<"softmax-outline", "ModuleOp"> {
  let summary = "Move each row program and named op into a function of its own";
  let description = [{
    Leaves a call among the host's ops, which stay as they are. The functions are
    private, have `softmax.outlined`, and take and give only tensors. The location
    of a call is fused from those of the ops that it covers.
  }];
  let options = [remarksOption];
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
