// Program and data RAM, with one cycle of latency on both ports.
// It is two banks of halfwords, so that one fetch returns the 32 bits at any even address.
module soc_ram #(
    parameter int AddrBits = 18
) (
    input logic clk_i,

    input  logic                fetch_i,       // the instruction port; its data stays until the next fetch
    input  logic [AddrBits-1:1] fetch_addr_i,
    output logic [        31:0] fetch_data_o,

    input  logic                req_i,    // the data port; its data stays until the next read
    input  logic [         3:0] we_i,     // one bit a byte; 0 reads
    input  logic [AddrBits-1:2] addr_i,
    input  logic [        31:0] wdata_i,
    output logic [        31:0] rdata_o
);
  (* ram_style = "block" *) logic [15:0] even_bank[1 << (AddrBits - 2)];
  (* ram_style = "block" *) logic [15:0] odd_bank[1 << (AddrBits - 2)];
  logic [15:0] fetch_even_q, fetch_odd_q, read_even_q, read_odd_q;
  logic swapped_q;

  logic [AddrBits-1:2] even_addr;
  assign even_addr = fetch_addr_i[AddrBits-1:2] + (AddrBits - 2)'(fetch_addr_i[1]);

  always_ff @(posedge clk_i)
    if (fetch_i) begin
      fetch_even_q <= even_bank[even_addr];
      fetch_odd_q <= odd_bank[fetch_addr_i[AddrBits-1:2]];
      swapped_q <= fetch_addr_i[1];
    end

  // Each bank's port follows Vivado's template for a no-change RAM with byte enables: one enable, and a read
  // exactly when none of its own bytes is written. Otherwise the read could become a third port, and a copy.
  logic even_enable, odd_enable;
  assign even_enable = req_i && (we_i[1:0] != 0 || we_i[3:2] == 0);
  assign odd_enable  = req_i && (we_i[3:2] != 0 || we_i[1:0] == 0);

  always_ff @(posedge clk_i)
    if (even_enable) begin
      if (we_i[0]) even_bank[addr_i][7:0] <= wdata_i[7:0];
      if (we_i[1]) even_bank[addr_i][15:8] <= wdata_i[15:8];
    end

  always_ff @(posedge clk_i) if (even_enable) if (we_i[1:0] == 0) read_even_q <= even_bank[addr_i];

  always_ff @(posedge clk_i)
    if (odd_enable) begin
      if (we_i[2]) odd_bank[addr_i][7:0] <= wdata_i[23:16];
      if (we_i[3]) odd_bank[addr_i][15:8] <= wdata_i[31:24];
    end

  always_ff @(posedge clk_i) if (odd_enable) if (we_i[3:2] == 0) read_odd_q <= odd_bank[addr_i];

  assign fetch_data_o = swapped_q ? {fetch_even_q, fetch_odd_q} : {fetch_odd_q, fetch_even_q};
  assign rdata_o = {read_odd_q, read_even_q};
endmodule
