// Plays the host's script against the SoC, in the core clock's domain. registers.toml lists the instructions.
//
// So a whole batch of traces runs while the USB clock is stopped, with the same timing every time. No
// instruction's timing depends on the data that it moves. While a command runs, only `count_q` changes here.
// An instruction takes two cycles, plus one for each word or cycle that it counts, plus at most two.
module cw305_sequencer #(
    parameter int AddrBits = 15
) (
    input  logic clk_i,
    input  logic rst_ni,
    input  logic go_i,      // a rising edge starts the script
    output logic active_o,
    output logic parity_o,  // flips when it ends

    output logic                fetch_o,        // the script's buffer; `word_i` arrives one cycle later
    output logic [AddrBits-1:2] script_addr_o,
    input  logic [        31:0] word_i,

    output logic                answer_o,       // a write to the answers' buffer
    output logic [AddrBits-1:2] answer_addr_o,
    output logic [        31:0] answer_data_o,

    output logic        soc_rst_no,       // soc_top's ports; it takes its write data from `word_i`
    output logic        host_req_o,
    output logic        host_we_o,
    output logic [17:2] host_addr_o,
    input  logic [31:0] host_rdata_i,
    output logic        start_o,
    output logic [39:0] trigger_delay_o,
    input  logic        busy_i,
    input  logic [39:0] cycles_i,
    input  logic [ 1:0] halt_i
);
  enum logic [2:0] {Idle, Head, Operand, Move, Wait} state_q;
  logic [3:0] op_q;
  logic [15:0] high_q;
  logic [39:0] count_q, delay_q;
  logic [17:2] addr_q;
  logic [AddrBits-1:2] script_addr_q, answer_addr_q;
  logic [1:0] reading_q;  // RAM answers two cycles after a request
  logic go_q, start_q, running_q, parity_q;

  logic [31:0] op;
  logic [63:0] report;
  logic begins, decode;
  assign op = {28'b0, op_q};
  assign begins = state_q == Idle && go_i && !go_q;
  assign decode = state_q == Head && !reading_q[0];
  assign report = 64'(cycles_i) << cw305_map::REPORT_CYCLES | 64'(halt_i) << cw305_map::REPORT_HALT
      | 64'(busy_i) << cw305_map::REPORT_BUSY;

  assign host_req_o = state_q == Move;
  assign host_we_o = op == cw305_map::OP_WRITE;
  assign fetch_o = begins || decode || state_q == Operand || (host_req_o && host_we_o);
  assign answer_o = reading_q[1] || (state_q == Operand && op == cw305_map::OP_REPORT);
  assign answer_data_o = reading_q[1] ? host_rdata_i : word_i[0] ? report[63:32] : report[31:0];

  always_ff @(posedge clk_i) begin
    go_q <= go_i;
    start_q <= 1'b0;
    reading_q <= {reading_q[0], host_req_o && !host_we_o};
    if (fetch_o) script_addr_q <= script_addr_q + 1;
    if (answer_o) answer_addr_q <= answer_addr_q + 1;

    case (state_q)
      Head:
      if (decode) begin
        op_q <= word_i[31:28];
        high_q <= word_i[15:0];
        state_q <= Operand;
      end
      Operand: begin
        state_q <= Head;
        case (op)
          cw305_map::OP_WRITE, cw305_map::OP_READ: begin
            addr_q  <= word_i[17:2];
            count_q <= {24'b0, high_q};
            if (high_q != 0) state_q <= Move;
          end
          cw305_map::OP_RUN: running_q <= word_i[0];
          cw305_map::OP_START: begin
            delay_q <= {high_q[7:0], word_i};
            start_q <= 1'b1;
          end
          cw305_map::OP_PAUSE, cw305_map::OP_FINISH: begin
            count_q <= {high_q[7:0], word_i};
            state_q <= Wait;
          end
          cw305_map::OP_REPORT: ;
          default: begin
            state_q <= Idle;
            parity_q <= !parity_q;
            script_addr_q <= 0;
            answer_addr_q <= 0;
          end
        endcase
      end
      Move: begin
        addr_q  <= addr_q + 1;
        count_q <= count_q - 1;
        if (count_q == 1) state_q <= Head;
      end
      Wait: begin
        count_q <= count_q - 1;
        if (count_q == 0 || (op == cw305_map::OP_FINISH && (!busy_i || halt_i != 0))) state_q <= Head;
      end
      default: state_q <= begins ? Head : Idle;
    endcase

    if (!rst_ni) begin
      state_q <= Idle;
      script_addr_q <= 0;
      answer_addr_q <= 0;
      running_q <= 1'b0;
      parity_q <= 1'b0;
    end
  end

  assign active_o = state_q != Idle;
  assign parity_o = parity_q;
  assign script_addr_o = script_addr_q;
  assign answer_addr_o = answer_addr_q;
  assign soc_rst_no = running_q;
  assign host_addr_o = addr_q;
  assign start_o = start_q;
  assign trigger_delay_o = delay_q;

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(wait_is_silent,
      rst_ni && state_q == Wait |=> $stable({op_q, high_q, delay_q, addr_q, script_addr_q, answer_addr_q, reading_q}))
  `ASSERT(answers_never_collide, reading_q[1] |-> state_q != Operand)
  `ASSERT(parity_marks_the_end, rst_ni |=> $changed(parity_o) == $fell(active_o))
`endif
endmodule
