// Keccak-f[1600] in many cycles a round, behind a port of one lane. The state leaves through that port too.
//
// In each cycle it makes `Step` slices of theta or of chi, or else all of rho and pi. With Shift = 1 the lanes turn
// past that logic, and else the slices are addressed.
module serial_keccak #(
    parameter int Step = 64,
    parameter bit Shift = 0
) (
    input  logic        clk, rst_ni, write_i, start_i,
    input  logic [ 4:0] at_i,
    input  logic [63:0] lane_i,
    output logic        done_o,
    output logic [63:0] lane_o
);
  localparam int Turns[25] = '{0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14};

  logic [63:0] state_q[25], mixed[25], column[5], iota, window;
  logic [7:0] lfsr_q, lfsr_d;
  logic [6:0] slice_q;
  logic [4:0] round_q, carry_q;
  logic [5:0] low;
  logic chi_q, moving_q, last;

  function automatic logic [63:0] left(logic [63:0] lane, int by);
    left = lane << by | lane >> (64 - by) % 64;
  endfunction

  assign low = Shift ? 0 : slice_q[5:0];
  assign window = ~(~64'b0 << Step) << low;
  assign last = slice_q == 7'(64 - Step);
  assign done_o = round_q == 24;
  assign lane_o = state_q[at_i];

  always_comb begin
    {iota, lfsr_d} = {64'b0, lfsr_q};
    for (int j = 0; j < 7; j++) begin
      iota[2**j-1] = lfsr_d[0];
      lfsr_d = lfsr_d << 1 ^ (lfsr_d[7] ? 8'h71 : 8'h00);
    end
    for (int x = 0; x < 5; x++) column[x] = state_q[x] ^ state_q[x+5] ^ state_q[x+10] ^ state_q[x+15] ^ state_q[x+20];
    for (int i = 0; i < 25; i++) begin
      logic [63:0] earlier;
      earlier = left(column[(i+1)%5], 1);
      if (slice_q != 0) earlier[low] = carry_q[(i+1)%5];
      mixed[i] = chi_q ? ~state_q[i/5*5+(i+1)%5] & state_q[i/5*5+(i+2)%5] : column[(i+4)%5] ^ earlier;
      if (chi_q && i == 0) mixed[i] ^= Shift ? iota >> slice_q : iota;
      mixed[i] = left(state_q[i] ^ mixed[i] & window, Shift ? 64 - Step : 0);
    end
  end

  always_ff @(posedge clk)
    if (!rst_ni) begin
      round_q <= 24;
    end else if (start_i) begin
      {round_q, slice_q, chi_q, moving_q, lfsr_q} <= 1;
    end else if (done_o) begin
      if (write_i) state_q[at_i] <= lane_i;
    end else if (moving_q) begin
      moving_q <= 0;
      for (int i = 0; i < 25; i++) state_q[i/5+5*((2*i+3*(i/5))%5)] <= left(state_q[i], Turns[i]);
    end else begin
      for (int i = 0; i < 25; i++) state_q[i] <= mixed[i];
      for (int x = 0; x < 5; x++) carry_q[x] <= column[x][low+6'(Step-1)];
      slice_q <= last ? 0 : slice_q + 7'(Step);
      if (last) {chi_q, moving_q} <= {2{!chi_q}};
      if (last && chi_q) {round_q, lfsr_q} <= {round_q + 5'd1, lfsr_d};
    end
endmodule
