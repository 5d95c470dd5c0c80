// The SoC on NewAE's CW305 board with an XC7A100T.
//
// The USB bus cannot wait, and the core clock is unrelated to its clock and may be far slower. So the host
// never touches the SoC's RAM itself. It writes a script into one buffer, pulses `usb_trigger_i`, waits for
// the parity bit to flip, and reads the answers from another buffer.
// Every flip-flop starts at zero, which holds the SoC in reset and leaves the bus undriven.
module cw305_top #(
    parameter int KeccakShares = 3,
    parameter bit Sha256 = 1,
    parameter bit Sha512 = 1,
    parameter bit Sealed = 0,
    parameter bit Dual = 0  // two SoCs, with half the RAM each so that they fit
) (
    input logic        usb_clk_i,      // the SAM3U's bus, as in cw305_usb
    input logic [20:0] usb_addr_i,
    inout wire  [ 7:0] usb_data_io,
    input logic        usb_rd_ni,
    input logic        usb_wr_ni,
    input logic        usb_ce_ni,
    input logic        usb_trigger_i,  // a rising edge starts the script

    input  logic pll_clk_i,  // the core's clocks, as in cw305_clock
    input  logic hs2_clk_i,
    output logic hs1_clk_o,
    output logic trigger_o,  // to the scope

    input  logic       switch_j16_i,  // take the clock from HS2
    input  logic       switch_k16_i,  // forward it to HS1
    input  logic       button_ni,     // reset
    output logic [2:0] led_o          // enabled, a script runs, the core has halted; none blinks in a trace
);
  localparam int AddrBits = $clog2(cw305_map::BUFFER_BYTES);

  logic [AddrBits-1:2] usb_buffer_addr, script_addr, answer_addr;
  logic [31:0] script_wdata, word, answer_data, usb_answer;
  logic [7:0] usb_rdata;
  logic [3:0] script_we, control;
  logic clk, rst_n, usb_drive, go, active, parity, usb_parity, fetch, answer;

  cw305_usb #(
      .AddrBits(AddrBits)
  ) u_usb (
      .clk_i         (usb_clk_i),
      .addr_i        (usb_addr_i),
      .data_i        (usb_data_io),
      .rd_ni         (usb_rd_ni),
      .wr_ni         (usb_wr_ni),
      .ce_ni         (usb_ce_ni),
      .data_o        (usb_rdata),
      .drive_o       (usb_drive),
      .buffer_addr_o (usb_buffer_addr),
      .script_we_o   (script_we),
      .script_wdata_o(script_wdata),
      .answer_i      (usb_answer),
      .control_o     (control),
      .parity_i      (usb_parity)
  );
  assign usb_data_io = usb_drive ? usb_rdata : 8'bz;

  logic override;
  assign override = control[cw305_map::CONTROL_OVERRIDE];
  cw305_clock u_clock (
      .pll_clk_i,
      .hs2_clk_i,
      .from_hs2_i(override ? control[cw305_map::CONTROL_FROM_HS2] : switch_j16_i),
      .forward_i (override ? control[cw305_map::CONTROL_CLOCK_OUT] : switch_k16_i),
      .clk_o     (clk),
      .hs1_clk_o
  );

  // All that crosses between the two domains: three bits and two buffers.
  cw305_sync u_sync_reset (
      .clk_i  (clk),
      .async_i(control[cw305_map::CONTROL_ENABLE] && button_ni),
      .sync_o (rst_n)
  );
  cw305_sync u_sync_go (
      .clk_i  (clk),
      .async_i(usb_trigger_i),
      .sync_o (go)
  );
  cw305_sync u_sync_parity (
      .clk_i  (usb_clk_i),
      .async_i(parity),
      .sync_o (usb_parity)
  );
  cw305_buffer #(
      .AddrBits(AddrBits)
  ) u_script (
      .write_clk_i (usb_clk_i),
      .we_i        (script_we),
      .write_addr_i(usb_buffer_addr),
      .wdata_i     (script_wdata),
      .read_clk_i  (clk),
      .read_i      (fetch),
      .read_addr_i (script_addr),
      .rdata_o     (word)
  );
  cw305_buffer #(
      .AddrBits(AddrBits)
  ) u_answers (
      .write_clk_i (clk),
      .we_i        ({4{answer}}),
      .write_addr_i(answer_addr),
      .wdata_i     (answer_data),
      .read_clk_i  (usb_clk_i),
      .read_i      (1'b1),
      .read_addr_i (usb_buffer_addr),
      .rdata_o     (usb_answer)
  );

  logic [39:0] trigger_delay, cycles;
  logic [31:0] host_rdata;
  logic [17:2] host_addr;
  logic [ 1:0] halt;
  logic soc_rst_n, host_req, host_we, start, busy;

  cw305_sequencer #(
      .AddrBits(AddrBits)
  ) u_sequencer (
      .clk_i          (clk),
      .rst_ni         (rst_n),
      .go_i           (go),
      .active_o       (active),
      .parity_o       (parity),
      .fetch_o        (fetch),
      .script_addr_o  (script_addr),
      .word_i         (word),
      .answer_o       (answer),
      .answer_addr_o  (answer_addr),
      .answer_data_o  (answer_data),
      .soc_rst_no     (soc_rst_n),
      .host_req_o     (host_req),
      .host_we_o      (host_we),
      .host_addr_o    (host_addr),
      .host_rdata_i   (host_rdata),
      .start_o        (start),
      .trigger_delay_o(trigger_delay),
      .busy_i         (busy),
      .cycles_i       (cycles),
      .halt_i         (halt)
  );

  logic [223:0] unused_adrs;
  logic [31:0] unused_value, unused_pc;
  logic unused_begin, unused_end;

  if (Dual) begin : g_dual
    dual_top #(
        .KeccakShares(KeccakShares),
        .Sha256      (Sha256),
        .Sha512      (Sha512),
        .RamAddrBits (17)
    ) u_soc (
        .clk_i          (clk),
        .rst_ni         (soc_rst_n),
        .host_req_i     (host_req),
        .host_we_i      (host_we),
        .host_addr_i    (host_addr),
        .host_wdata_i   (word),
        .host_rdata_o   (host_rdata),
        .start_i        (start),
        .trigger_delay_i(trigger_delay),
        .busy_o         (busy),
        .trigger_o,
        .cycles_o       (cycles),
        .halt_o         (halt),
        .probe_begin_o  (unused_begin),
        .probe_end_o    (unused_end),
        .probe_value_o  (unused_value),
        .probe_adrs_o   (unused_adrs),
        .probe_pc_o     (unused_pc)
    );
  end else begin : g_single
    soc_top #(
        .KeccakShares(KeccakShares),
        .Sha256      (Sha256),
        .Sha512      (Sha512),
        .Sealed      (Sealed)
    ) u_soc (
        .clk_i          (clk),
        .rst_ni         (soc_rst_n),
        .host_req_i     (host_req),
        .host_we_i      (host_we),
        .host_addr_i    (host_addr),
        .host_wdata_i   (word),
        .host_rdata_o   (host_rdata),
        .start_i        (start),
        .trigger_delay_i(trigger_delay),
        .busy_o         (busy),
        .trigger_o,
        .cycles_o       (cycles),
        .halt_o         (halt),
        .probe_begin_o  (unused_begin),
        .probe_end_o    (unused_end),
        .probe_value_o  (unused_value),
        .probe_adrs_o   (unused_adrs),
        .probe_pc_o     (unused_pc)
    );
  end

  assign led_o = {halt != 0, active, rst_n};
endmodule
