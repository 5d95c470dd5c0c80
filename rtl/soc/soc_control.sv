// The mailbox's handshake, the cycle counter and the scope trigger.
//
// `busy_o` rises one cycle after `start_i`, and falls when the firmware is done. The trigger is high from
// cycle `trigger_delay_i` of a command to its end. It depends on nothing else, so all classes share it.
module soc_control (
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        start_i,          // ignored while busy
    input  logic        done_i,           // the firmware writes REG_DONE
    input  logic [39:0] trigger_delay_i,  // held for the whole command
    output logic        busy_o,
    output logic        trigger_o,
    output logic [39:0] cycles_o          // 0 in a command's first cycle; it stays after the last
);
  logic busy_q, trigger_q;
  logic [39:0] cycles_q;

  always_ff @(posedge clk_i) begin
    if (busy_q) begin
      cycles_q <= cycles_q + 1;
      if (cycles_q + 1 == trigger_delay_i) trigger_q <= 1'b1;
    end else if (start_i) begin
      busy_q <= 1'b1;
      cycles_q <= 0;
      trigger_q <= trigger_delay_i == 0;
    end
    if (done_i || !rst_ni) begin
      busy_q <= 1'b0;
      trigger_q <= 1'b0;
    end
  end

  assign busy_o = busy_q;
  assign trigger_o = trigger_q;
  assign cycles_o = cycles_q;

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(trigger_follows_count, trigger_o == (busy_o && cycles_o >= trigger_delay_i))
`endif
endmodule
