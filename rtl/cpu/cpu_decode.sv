// Classifies a 32-bit RV32IM instruction and extracts its immediate. Combinational.
// fence is legal and does nothing. ecall and the CSR instructions are illegal.
module cpu_decode (
    input  logic [31:0] instr_i,
    output logic [31:0] imm_o,
    output logic        alu_o,       // from here to `ebreak_o`, the instruction's class
    output logic        load_o,
    output logic        store_o,
    output logic        branch_o,
    output logic        jal_o,
    output logic        jalr_o,
    output logic        lui_o,
    output logic        auipc_o,
    output logic        muldiv_o,
    output logic        ebreak_o,
    output logic        uses_rs2_o,  // for the load hazard, and the ALU's second operand
    output logic        illegal_o
);
  logic [6:0] opcode, funct7;
  logic [2:0] funct3;
  logic op, op_imm, plain_funct7;
  assign opcode = instr_i[6:0];
  assign funct3 = instr_i[14:12];
  assign funct7 = instr_i[31:25];

  assign op = opcode == 7'h33;
  assign op_imm = opcode == 7'h13;
  assign load_o = opcode == 7'h03;
  assign store_o = opcode == 7'h23;
  assign branch_o = opcode == 7'h63;
  assign jal_o = opcode == 7'h6f;
  assign jalr_o = opcode == 7'h67;
  assign lui_o = opcode == 7'h37;
  assign auipc_o = opcode == 7'h17;
  assign muldiv_o = op && funct7[0];
  assign alu_o = op_imm || (op && !funct7[0]);
  assign ebreak_o = instr_i == 32'h00100073;
  assign uses_rs2_o = op || store_o || branch_o;

  assign plain_funct7 = funct7 == 0 || (funct7 == 7'h20 && (funct3 == 0 || funct3 == 5));
  assign illegal_o = !(lui_o || auipc_o || jal_o || ebreak_o
      || (op && (plain_funct7 || funct7 == 1))
      || (op_imm && (funct3[1:0] != 1 || plain_funct7))
      || (load_o && funct3 != 3 && funct3 < 6)
      || (store_o && funct3 < 3)
      || (branch_o && funct3[2:1] != 1)
      || ((jalr_o || opcode == 7'h0f) && funct3 == 0));

  always_comb
    if (store_o) imm_o = {{20{instr_i[31]}}, instr_i[31:25], instr_i[11:7]};
    else if (branch_o) imm_o = {{20{instr_i[31]}}, instr_i[7], instr_i[30:25], instr_i[11:8], 1'b0};
    else if (jal_o) imm_o = {{12{instr_i[31]}}, instr_i[19:12], instr_i[20], instr_i[30:21], 1'b0};
    else if (lui_o || auipc_o) imm_o = {instr_i[31:12], 12'b0};
    else imm_o = {{20{instr_i[31]}}, instr_i[31:20]};
endmodule
