package socket

import (
	"net"
	"syscall"
)

// keepQueueShort limits what the kernel holds unsent, so that a small frame waits
// behind one chunk and not behind megabytes. It does not limit what is in flight.
func keepQueueShort(c net.Conn) {
	const notSentLowWater = 25 // TCP_NOTSENT_LOWAT
	if tcp, ok := c.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			// It only tunes: the connection works without it.
			_ = raw.Control(func(fd uintptr) {
				_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, notSentLowWater, writeSize/2)
			})
		}
	}
}
