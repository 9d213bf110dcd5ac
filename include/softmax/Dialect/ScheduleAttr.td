#ifndef SOFTMAX_DIALECT_SCHEDULEATTR_TD
#define SOFTMAX_DIALECT_SCHEDULEATTR_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "softmax/Dialect/SoftmaxDialect.td"

class Softmax_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::softmax";
}

def Softmax_Lanes : Softmax_Enum<"Lanes", "the axis that lanes run along", [
  I32EnumCase<"Reduced", 0, "reduced">, I32EnumCase<"Row", 1, "row">]>;

def Softmax_Access : Softmax_Enum<"Access", "how vectors meet memory", [
  I32EnumCase<"Aligned", 0, "aligned">, I32EnumCase<"Ragged", 1, "ragged">,
  I32EnumCase<"Staged", 2, "staged">, I32EnumCase<"Skewed", 3, "skewed">]>;

def Softmax_Exchange : Softmax_Enum<"Exchange", "where the blocks of a row meet", [
  I32EnumCase<"Cluster", 0, "cluster">, I32EnumCase<"Workspace", 1, "workspace">]>;

def Softmax_Keep : Softmax_Enum<"Keep", "what stays on chip between sweeps", [
  I32EnumCase<"Exponentials", 0, "exponentials">, I32EnumCase<"Input", 1, "input">,
  I32EnumCase<"Nothing", 2, "nothing">]>;

class Softmax_EnumOr<EnumInfo info, string default> : EnumParameter<info> {
  let defaultValue = info.cppNamespace # "::" # info.className # "::" # default;
}

def Softmax_ScheduleAttr : AttrDef<Softmax_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a row program maps onto a GPU";
  let description = [{
    A set of numbers that the one row generator obeys. `docs/schedules.md` gives
    the meaning of each, and the limits (S1) to (S15).

    ```mlir
    #softmax.schedule<vector = 8, vectors = 4, threads = 128, keep = input>
    ```
  }];
  let parameters = (ins
    Softmax_EnumOr<Softmax_Lanes, "Reduced">:$lanes,
    Softmax_EnumOr<Softmax_Access, "Aligned">:$access,
    "int64_t":$vector,
    "int64_t":$vectors,
    "int64_t":$threads,
    DefaultValuedParameter<"int64_t", "1">:$rows,
    DefaultValuedParameter<"int64_t", "1">:$batch,
    DefaultValuedParameter<"int64_t", "1">:$blocks,
    Softmax_EnumOr<Softmax_Exchange, "Cluster">:$exchange,
    EnumParameter<Softmax_Keep>:$keep,
    DefaultValuedParameter<"int64_t", "0">:$registers,
    DefaultValuedParameter<"bool", "false">:$elastic,
    DefaultValuedParameter<"int64_t", "0">:$max_width,
    DefaultValuedParameter<"int64_t", "0">:$max_rows
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Softmax_Engine : Softmax_Enum<"Engine", "what multiplies the tiles", [
  I32EnumCase<"Fma", 0, "fma">, I32EnumCase<"Mma", 1, "mma">,
  I32EnumCase<"Wgmma", 2, "wgmma">]>;

def Softmax_TilesAttr : AttrDef<Softmax_Dialect, "Tiles"> {
  let mnemonic = "tiles";
  let summary = "How a row program that contracts maps onto a GPU";
  let description = [{
    A set of numbers that the attention generator obeys. `docs/schedules.md` gives
    the meaning of each, and the limits (T1) to (T9).

    ```mlir
    #softmax.tiles<engine = mma, queries = 128, keys = 64, warps = 4, stages = 2>
    ```
  }];
  let parameters = (ins
    EnumParameter<Softmax_Engine>:$engine,
    "int64_t":$queries,
    "int64_t":$keys,
    "int64_t":$warps,
    DefaultValuedParameter<"int64_t", "2">:$stages,
    DefaultValuedParameter<"bool", "true">:$aligned,
    DefaultValuedParameter<"int64_t", "0">:$split_until,
    DefaultValuedParameter<"int64_t", "0">:$max_queries,
    DefaultValuedParameter<"int64_t", "0">:$min_blocks
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Softmax_ScheduleArrayAttr : TypedArrayAttrBase<
    AnyAttrOf<[Softmax_ScheduleAttr, Softmax_TilesAttr]>, "array of schedules">;

#endif // SOFTMAX_DIALECT_SCHEDULEATTR_TD
