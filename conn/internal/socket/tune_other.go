//go:build !linux

package socket

import "net"

func keepQueueShort(net.Conn) {}
