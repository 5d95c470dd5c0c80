// An RV32IMC core in three stages: decode (the RAM's output), execute, write back.
//
// An instruction takes one cycle. A jump or taken branch adds one, using a load's result at once adds one,
// and multiplication and division take 35. No timing depends on an operand's value.
// There are no CSRs or interrupts: ebreak, an illegal instruction or a bad address halts the core.
module cpu_core (
    input logic clk_i,
    input logic rst_ni,

    // The 32 bits at any even address arrive one cycle later, and stay until the next fetch.
    output logic        fetch_o,
    output logic [31:0] fetch_addr_o,
    input  logic [31:0] fetch_data_i,

    // A request is held until `ready_i`. Read data arrives one cycle after that.
    output logic        req_o,
    output logic [ 3:0] we_o,        // one bit a byte; 0 reads
    output logic [31:0] addr_o,
    output logic [31:0] wdata_o,
    input  logic        ready_i,
    input  logic        unmapped_i,  // nothing is at `addr_o`; in the same cycle, without a request
    input  logic [31:0] rdata_i,

    output logic [ 1:0] halt_o,  // a HALT_ code, which stays until reset
    output logic [31:0] pc_o     // of the execute stage
);
  logic decode_valid_q, valid_q, load_q;
  logic [31:0] decode_pc_q, pc_q, instr_q, value_q;
  logic [4:0] rd_q;
  logic [2:0] width_q;
  logic [1:0] halt_q;

  // Decode
  logic compressed;
  logic [31:0] expanded;
  assign compressed = fetch_data_i[1:0] != 2'b11;
  cpu_expand u_expand (
      .instr_i(fetch_data_i[15:0]),
      .instr_o(expanded)
  );

  // Execute
  logic is_alu, is_load, is_store, is_branch, is_jal, is_jalr, is_lui, is_auipc, is_muldiv, is_ebreak;
  logic uses_rs2, illegal;
  logic [31:0] imm;
  cpu_decode u_decode (
      .instr_i   (instr_q),
      .imm_o     (imm),
      .alu_o     (is_alu),
      .load_o    (is_load),
      .store_o   (is_store),
      .branch_o  (is_branch),
      .jal_o     (is_jal),
      .jalr_o    (is_jalr),
      .lui_o     (is_lui),
      .auipc_o   (is_auipc),
      .muldiv_o  (is_muldiv),
      .ebreak_o  (is_ebreak),
      .uses_rs2_o(uses_rs2),
      .illegal_o (illegal)
  );

  logic [4:0] rs1, rs2;
  logic [2:0] funct3;
  logic [31:0] file_a, file_b, a, b, written;
  assign rs1 = instr_q[19:15];
  assign rs2 = instr_q[24:20];
  assign funct3 = instr_q[14:12];
  cpu_regfile u_regfile (
      .clk_i,
      .rs1_i  (rs1),
      .rs2_i  (rs2),
      .a_o    (file_a),
      .b_o    (file_b),
      .rd_i   (rd_q),
      .wdata_i(written)
  );
  assign a = rs1 == 0 ? 0 : rs1 == rd_q ? value_q : file_a;
  assign b = rs2 == 0 ? 0 : rs2 == rd_q ? value_q : file_b;

  logic [31:0] alu_result;
  logic condition;
  cpu_alu u_alu (
      .a_i        (a),
      .b_i        (uses_rs2 ? b : imm),
      .funct3_i   (funct3),
      .branch_i   (is_branch),
      .subtract_i (uses_rs2 && instr_q[30]),
      .arith_i    (instr_q[30]),
      .result_o   (alu_result),
      .condition_o(condition)
  );

  logic load_hazard, issue, misaligned, bad_address, fault, muldiv_done, retire, advance, jump;
  logic [31:0] relative, muldiv_result;
  assign load_hazard = load_q && rd_q != 0 && (rs1 == rd_q || (uses_rs2 && rs2 == rd_q));
  assign issue = valid_q && !load_hazard && halt_q == 0;
  assign addr_o = a + imm;
  assign relative = pc_q + imm;
  assign misaligned = funct3[1] ? addr_o[1:0] != 0 : funct3[0] && addr_o[0];
  assign bad_address = pc_q >= soc_map::RAM_BYTES || ((is_load || is_store) && (misaligned || unmapped_i));
  assign fault = illegal || is_ebreak || bad_address;

  assign req_o = issue && (is_load || is_store) && !fault;
  assign we_o = !is_store ? 4'b0000 : funct3[1] ? 4'b1111 : (funct3[0] ? 4'b0011 : 4'b0001) << addr_o[1:0];
  assign wdata_o = funct3[1] ? b : funct3[0] ? {2{b[15:0]}} : {4{b[7:0]}};

  cpu_muldiv u_muldiv (
      .clk_i,
      .rst_ni,
      .start_i (issue && is_muldiv),
      .funct3_i(funct3),
      .a_i     (a),
      .b_i     (b),
      .done_o  (muldiv_done),
      .result_o(muldiv_result)
  );

  assign retire = issue && !fault && (is_load || is_store ? ready_i : !is_muldiv || muldiv_done);
  assign advance = retire || !valid_q;
  assign jump = valid_q && (is_jal || is_jalr || (is_branch && condition));
  assign fetch_o = advance;
  assign fetch_addr_o = jump ? (is_jalr ? addr_o & ~32'd1 : relative)
                             : decode_pc_q + (!decode_valid_q ? 0 : compressed ? 2 : 4);

  always_ff @(posedge clk_i) begin
    if (advance) begin
      decode_valid_q <= 1'b1;
      decode_pc_q <= fetch_addr_o;
      valid_q <= decode_valid_q && !jump;
      pc_q <= decode_pc_q;
      instr_q <= compressed ? expanded : fetch_data_i;
    end
    rd_q <= 0;
    if (retire && (is_alu || is_load || is_jal || is_jalr || is_lui || is_auipc || is_muldiv)) begin
      rd_q <= instr_q[11:7];
      load_q <= is_load;
      width_q <= funct3;
      value_q <= is_alu ? alu_result : is_load ? addr_o : is_lui ? imm : is_auipc ? relative
               : is_muldiv ? muldiv_result : decode_pc_q;
    end
    if (issue && fault)
      halt_q <= 2'(bad_address ? soc_map::HALT_BAD_ADDRESS : illegal ? soc_map::HALT_ILLEGAL : soc_map::HALT_EBREAK);
    if (!rst_ni) begin
      decode_valid_q <= 1'b0;
      decode_pc_q <= 0;
      valid_q <= 1'b0;
      rd_q <= 0;
      halt_q <= 0;
    end
  end

  // Write back. For a load, value_q holds the address.
  logic [15:0] half;
  logic [ 7:0] octet;
  assign half = value_q[1] ? rdata_i[31:16] : rdata_i[15:0];
  assign octet = value_q[0] ? half[15:8] : half[7:0];
  assign written = !load_q ? value_q : width_q[1] ? rdata_i
                 : width_q[0] ? {{16{half[15] && !width_q[2]}}, half} : {{24{octet[7] && !width_q[2]}}, octet};

  assign halt_o = halt_q;
  assign pc_o = pc_q;

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(request_is_held,
      rst_ni && req_o && !ready_i |=> req_o && $stable({we_o, addr_o}) && (we_o == 0 || $stable(wdata_o)))
  `ASSERT(halt_is_final, rst_ni && halt_o != 0 |=> $stable({halt_o, pc_o}) && !req_o)
`endif
endmodule
