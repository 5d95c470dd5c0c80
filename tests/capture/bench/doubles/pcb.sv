// The CW305's circuit board: the FPGA, and the SAM3U's side of the data bus.
module pcb #(
    parameter int KeccakShares = 3,
    parameter bit Sha256 = 1,
    parameter bit Sha512 = 1,
    parameter bit Sealed = 0,
    parameter bit Dual = 0
) (
    input  logic        clk_i,  // PLL1
    input  logic        hs2_i,
    input  logic        usb_clk_i,
    input  logic [20:0] addr_i,
    input  logic [ 7:0] data_i,
    input  logic        drive_i,
    input  logic        rd_ni,
    input  logic        wr_ni,
    input  logic        ce_ni,
    input  logic        usb_trigger_i,
    input  logic [ 1:0] switches_i,
    output logic [ 7:0] data_o,
    output logic        hs1_o,
    output logic        trigger_o,
    output logic [ 2:0] led_o,

    // Not pins: what a probe on the die would see.
    output logic core_clk_o,
    output logic contention_o
);
  wire [7:0] data;
  assign data   = drive_i ? data_i : 8'bz;
  assign data_o = data;

  cw305_top #(
      .KeccakShares(KeccakShares),
      .Sha256      (Sha256),
      .Sha512      (Sha512),
      .Sealed      (Sealed),
      .Dual        (Dual)
  ) u_fpga (
      .usb_clk_i,
      .usb_addr_i  (addr_i),
      .usb_data_io (data),
      .usb_rd_ni   (rd_ni),
      .usb_wr_ni   (wr_ni),
      .usb_ce_ni   (ce_ni),
      .usb_trigger_i,
      .pll_clk_i   (clk_i),
      .hs2_clk_i   (hs2_i),
      .hs1_clk_o   (hs1_o),
      .trigger_o,
      .switch_j16_i(switches_i[0]),
      .switch_k16_i(switches_i[1]),
      .button_ni   (1'b1),
      .led_o
  );

  assign core_clk_o   = u_fpga.clk;
  assign contention_o = drive_i && u_fpga.usb_drive;
endmodule
