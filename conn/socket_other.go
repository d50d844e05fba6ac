//go:build !linux

package conn

import "net"

func keepQueueShort(net.Conn) {}
