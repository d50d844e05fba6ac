// Package codec turns frames and bodies into bytes and back. It starts no
// goroutine and touches no socket.
//
// A body is one Go value. [For] gives the [Body] that carries a type in a
// [Codec]: raw bytes, [CBOR], [JSON], or one of your own. Most programs meet
// this package only to name a codec in a protocol, or to declare the cases of an
// interface with [Sum].
//
// A [Frame] is one message of a connection, whatever its wire format, and a
// [Hello] is one side of a handshake. [AppendHeader], [Decoder], [AppendHello]
// and [ReadHello] are the native format, which docs/wire.md specifies.
package codec
