// The integer registers: two combinational reads and one write. rd_i = 0 writes nothing.
module cpu_regfile (
    input  logic        clk_i,
    input  logic [ 4:0] rs1_i,
    input  logic [ 4:0] rs2_i,
    output logic [31:0] a_o,     // without forwarding; the core makes x0 zero
    output logic [31:0] b_o,
    input  logic [ 4:0] rd_i,
    input  logic [31:0] wdata_i
);
  logic [31:0] x_q[32];

  assign a_o = x_q[rs1_i];
  assign b_o = x_q[rs2_i];

  always_ff @(posedge clk_i) if (rd_i != 0) x_q[rd_i] <= wdata_i;
endmodule
