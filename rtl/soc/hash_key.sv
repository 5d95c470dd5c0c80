// A write-only register of 32 bytes, in one or three shares. Share s takes the 8 registers from Base + 8s.
//
// `refresh_i` adds a fresh sharing of zero to one 64-bit lane. Each share's logic sees only that share.
module hash_key #(
    parameter int Shares = 3,
    parameter int Base   = 0
) (
    input  logic                  clk_i,
    input  logic                  write_i,     // a register write, which goes before a refresh
    input  logic [           7:0] register_i,
    input  logic [          31:0] wdata_i,
    input  logic [           3:0] refresh_i,   // one bit a lane; ignored with one share
    input  logic [         127:0] random_i,    // two masks, fresh for each refresh
    output logic [256*Shares-1:0] shares_o     // share s is at [256 * s +: 256]
);
  for (genvar s = 0; s < Shares; s++) begin : g_share
    logic [63:0] mask;
    assign mask = (s != 1 ? random_i[63:0] : 64'b0) ^ (s != 0 ? random_i[127:64] : 64'b0);

    for (genvar lane = 0; lane < 4; lane++) begin : g_lane
      (* dont_touch = "true" *) logic [63:0] lane_q;

      always_ff @(posedge clk_i)
        if (write_i) begin
          if (register_i == 8'(Base + 8 * s + 2 * lane)) lane_q[31:0] <= wdata_i;
          if (register_i == 8'(Base + 8 * s + 2 * lane + 1)) lane_q[63:32] <= wdata_i;
        end else if (Shares == 3 && refresh_i[lane]) begin
          lane_q <= lane_q ^ mask;
        end

      assign shares_o[256*s+64*lane+:64] = lane_q;
    end
  end

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  if (Shares == 3) begin : g_promises
    `ASSERT(key_survives, !write_i |=> $stable(shares_o[0+:256] ^ shares_o[256+:256] ^ shares_o[512+:256]))
  end
`endif
endmodule
