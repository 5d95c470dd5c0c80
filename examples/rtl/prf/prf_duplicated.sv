// Two whole copies of prf_unit.sv in step. If their ends or their outputs differ, `alarm_o` rises a cycle later, and
// stays so until a reset: the host waits for that cycle before it uses the output. This does nothing against leaks.
module prf_duplicated #(
    parameter int N = 16
) (
    input  logic           clk,
    input  logic           rst_ni,
    input  logic           start_i,
    input  logic [8*N-1:0] sk_seed_i,
    input  logic [8*N-1:0] pk_seed_i,
    input  logic [  255:0] address_i,
    output logic           done_o,
    output logic [8*N-1:0] prf_o,
    output logic           alarm_o
);
  logic [8*N-1:0] second;
  logic second_done;

  // Without the attribute, synthesis would merge the two copies into one.
  (* keep_hierarchy *)
  prf_unit #(
      .N(N)
  ) u_first (
      .clk,
      .rst_ni,
      .start_i,
      .sk_seed_i,
      .pk_seed_i,
      .address_i,
      .done_o,
      .prf_o
  );

  (* keep_hierarchy *)
  prf_unit #(
      .N(N)
  ) u_second (
      .clk,
      .rst_ni,
      .start_i,
      .sk_seed_i,
      .pk_seed_i,
      .address_i,
      .done_o(second_done),
      .prf_o (second)
  );

  always_ff @(posedge clk or negedge rst_ni)
    if (!rst_ni) alarm_o <= 0;
    else if (done_o != second_done || done_o && prf_o != second) alarm_o <= 1;
endmodule
