// A block RAM that one clock domain writes and another reads, with one cycle of latency.
// The host's protocol keeps the two sides apart in time.
module cw305_buffer #(
    parameter int AddrBits = 15
) (
    input logic                write_clk_i,
    input logic [         3:0] we_i,          // one bit a byte
    input logic [AddrBits-1:2] write_addr_i,
    input logic [        31:0] wdata_i,

    input  logic                read_clk_i,
    input  logic                read_i,
    input  logic [AddrBits-1:2] read_addr_i,
    output logic [        31:0] rdata_o       // stays until the next read
);
  logic [31:0] words[1 << (AddrBits - 2)];

  always_ff @(posedge write_clk_i)
    for (int i = 0; i < 4; i++) if (we_i[i]) words[write_addr_i][8*i+:8] <= wdata_i[8*i+:8];

  always_ff @(posedge read_clk_i) if (read_i) rdata_o <= words[read_addr_i];
endmodule
