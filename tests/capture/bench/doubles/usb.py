"""What usb1 gives chipwhisperer: a context with devices, and the requests that all NewAE devices share."""

import struct

import usb1

READ_BULK, WRITE_BULK, READ_CONTROL, WRITE_CONTROL = 0x10, 0x11, 0x12, 0x13
FPGA_STATUS, FPGA_PROGRAM, FIRMWARE_VERSION = 0x15, 0x16, 0x17
CONTROL_BYTES = 128  # the firmware's buffer


class Context:
    def __init__(self, devices):
        self._devices = devices

    def open(self):
        return self

    def close(self):
        pass

    def getDeviceIterator(self, skip_on_error=False):
        return iter([device for device in self._devices if device.present()])

    def handleEvents(self):
        for device in self._devices:
            device.handle_events()


class NewAeDevice:
    """Both usb1's device and its handle. Subclasses supply the memory, and their own requests."""

    endpoints = (0x81, 0x02)

    def __init__(self, product_id, product, firmware):
        self._product_id, self._product, self._firmware = product_id, product, firmware
        self._pending = None
        self._absent_for = 0

    def unplug(self, searches=float("inf")):
        """Pull the cable, until the host has looked for the device that many times."""
        self._absent_for = searches

    def plug_in(self):
        self._absent_for = 0

    def present(self):
        if not self._absent_for:
            return True
        self._absent_for -= 1
        return False

    def getVendorID(self):
        return 0x2B3E

    def getProductID(self):
        return self._product_id

    def getSerialNumber(self):
        return f"double{self._product_id:x}"

    def getProduct(self):
        return self._product

    def open(self):
        self._pending = None
        return self

    def claimInterface(self, interface):
        pass

    def controlWrite(self, request_type, request, value, index, data, timeout=0):
        self._transfer()
        data = bytes(data)
        assert request_type == 0x41 and len(data) <= CONTROL_BYTES
        if READ_BULK <= request <= WRITE_CONTROL:
            length, address = struct.unpack_from("<II", data)
            self._pending = request, address, length
            if request == WRITE_CONTROL:
                assert len(data) == 8 + length
                self.write_memory(address, data[8:])
                self._pending = None
        else:
            self.command(request, value, data)
        return len(data)

    def controlRead(self, request_type, request, value, index, length, timeout=0):
        self._transfer()
        assert request_type == 0xC1 and length <= CONTROL_BYTES
        if request == READ_CONTROL:
            return bytearray(self.read_memory(self._take_header(READ_CONTROL, length), length))
        answer = self._firmware if request == FIRMWARE_VERSION else self.query(request, value)
        return bytearray(bytes(answer).ljust(length, b"\0")[:length])

    def bulkWrite(self, endpoint, data, timeout=0):
        self._transfer()
        assert endpoint == self.endpoints[1]
        if self._pending:
            self.write_bulk(self._take_header(WRITE_BULK, len(data)), bytes(data))
        else:
            self.receive_bitstream(bytes(data))
        return len(data)

    def bulkRead(self, endpoint, length, timeout=0):
        self._transfer()
        assert endpoint == self.endpoints[0]
        if not self._pending or self._pending[0] != READ_BULK:
            raise usb1.USBErrorTimeout
        return bytearray(self.read_memory(self._take_header(READ_BULK, length), length))

    def write_bulk(self, address, data):
        self.write_memory(address, data)

    def handle_events(self):
        pass

    def _take_header(self, request, length):
        pending, self._pending = self._pending, None
        assert pending and pending[::2] == (request, length)
        return pending[1]

    def _transfer(self):
        if self._absent_for:
            raise usb1.USBErrorNoDevice
