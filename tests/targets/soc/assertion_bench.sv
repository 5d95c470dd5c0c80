// For test_assertions.py: the CW305's sequencer plays script.hex against dual_top, and prints the answers.
module bench #(
    parameter int KeccakShares = 3,
    parameter bit Sha256 = 1,
    parameter bit Sha512 = 1
);
  logic clk_i = 0, fetch, answer, active, soc_rst_n, host_req, host_we, start, busy;
  logic [31:0] script[1 << 16], word, answer_data, host_rdata;
  logic [17:2] script_addr, host_addr;
  logic [39:0] trigger_delay, cycles;
  logic [1:0] halt;
  int cycle = 0, fault = 0;

  initial begin
    $readmemh("script.hex", script);
    void'($value$plusargs("fault=%d", fault));
    forever #1 clk_i = !clk_i;
  end

  always @(posedge clk_i) begin
    cycle <= cycle + 1;
    if (fetch) word <= script[script_addr];
    if (answer) $display("answer %h", answer_data);
    if (cycle > 8 && !active) $finish;
  end

  cw305_sequencer #(18) u_sequencer (
      .clk_i, .rst_ni(cycle > 2), .go_i(cycle > 4), .active_o(active),
      .fetch_o(fetch), .script_addr_o(script_addr), .word_i(word), .answer_o(answer), .answer_data_o(answer_data),
      .soc_rst_no(soc_rst_n), .host_req_o(host_req), .host_we_o(host_we), .host_addr_o(host_addr),
      .host_rdata_i(host_rdata), .start_o(start), .trigger_delay_o(trigger_delay),
      .busy_i(busy), .cycles_i(cycles), .halt_i(halt)
  );

  dual_top #(KeccakShares, Sha256, Sha512) u_dual (
      .clk_i, .rst_ni(soc_rst_n), .host_req_i(host_req), .host_we_i(host_we), .host_addr_i(host_addr),
      .host_wdata_i(word), .host_rdata_o(host_rdata), .start_i(start), .trigger_delay_i(trigger_delay),
      .busy_o(busy), .cycles_o(cycles), .halt_o(halt)
  );
endmodule
