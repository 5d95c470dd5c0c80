// RV32I arithmetic, logic, shifts and branch conditions. Combinational.
module cpu_alu (
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    input  logic [ 2:0] funct3_i,
    input  logic        branch_i,    // `funct3_i` is a branch's, and only `condition_o` counts
    input  logic        subtract_i,  // sub, not add
    input  logic        arith_i,     // sra, not srl
    output logic [31:0] result_o,
    output logic        condition_o
);
  logic is_unsigned, less;
  assign is_unsigned = branch_i ? funct3_i[1] : funct3_i[0];
  assign less = {a_i[31] ^ !is_unsigned, a_i[30:0]} < {b_i[31] ^ !is_unsigned, b_i[30:0]};
  assign condition_o = funct3_i[0] ^ (funct3_i[2] ? less : a_i == b_i);

  // One funnel shifter serves both directions: a << s is {a, 31 zeros} >> (31 - s).
  logic [62:0] funnel;
  logic [ 4:0] distance;
  assign funnel = funct3_i[2] ? {{31{arith_i && a_i[31]}}, a_i} : {a_i, 31'b0};
  assign distance = funct3_i[2] ? b_i[4:0] : ~b_i[4:0];

  always_comb
    case (funct3_i)
      3'd0: result_o = a_i + (b_i ^ {32{subtract_i}}) + 32'(subtract_i);
      3'd2, 3'd3: result_o = 32'(less);
      3'd4: result_o = a_i ^ b_i;
      3'd6: result_o = a_i | b_i;
      3'd7: result_o = a_i & b_i;
      default: result_o = 32'(funnel >> distance);
    endcase
endmodule
