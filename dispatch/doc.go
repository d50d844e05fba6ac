// Package dispatch declares typed methods, runs them in supervised services, and
// calls them in the same way wherever those services are.
//
// A [Protocol] and its methods ([NewMethod], [NewStream], [NewDuplex]) are values
// that both sides import. A method's Handle makes a [Route], and routes make a
// [Service]:
//
//   - [Pool] runs stateless handlers side by side;
//   - [Spawn] runs one actor that owns its state and takes calls in order;
//   - [Keyed] runs one such actor for each key.
//
// [Method.Call] and [Method.Send] take a [Target]: a service, a client of package
// conn, or a look-up of package registry. Every error is an [*Error], and
// [OutcomeOf] says whether the method ran.
//
// Inside a service, a dispatcher actor owns the queues. It admits, orders and
// sheds jobs and gives them to handler actors, which decode, run and encode.
// [Origin], [Job], [Link], [Table] and [Pipe] are only for packages that carry
// calls, such as conn.
//
// # Files
//
// What callers use:
//
//	protocol.go method.go stream.go        declaring, calling and handling
//	sender.go receiver.go                  the ends of a stream
//	service.go route.go stats.go           starting services, and asking after them
//	target.go outgoing.go exchange.go      a call on its way
//	error.go info.go follow.go             errors; what handlers and interceptors see
//
// The ways in:
//
//	local.go                               from this process
//	table.go origin.go pipe.go job.go      from a connection
//
// The dispatcher, and its handlers:
//
//	dispatcher.go admit.go                 its loop; a job from admission to completion
//	queue.go codel.go memo.go              fairness, shedding and the retry cache
//	staff.go batch.go retire.go            hiring handlers, giving them work, letting them go
//	drain.go restart.go                    its end
//	handler.go                             what runs user code
package dispatch
