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
//
// # Files
//
// What callers use:
//
//	protocol.go method.go stream.go       declaring, calling and handling
//	sender.go receiver.go weigh.go        the ends of a stream, and the size of its items
//	service.go instance.go stats.go       starting services, and asking after them
//	recent.go busiest.go                  the latest calls and the busiest keys, for Stats
//	target.go outgoing.go exchange.go     a call on its way
//	error.go info.go follow.go            errors; what handlers and interceptors see
//
// The ways in:
//
//	endpoint.go                           a service's methods
//	local.go local_call.go local_send.go  from this process
//	bridge.go remote.go                   from a connection, by way of internal/transport
//
// A job's way through the dispatcher, in order:
//
//	job.go event.go dispatcher.go         the job, the messages and the loop
//	admission.go permits.go repeats.go    whether it may wait
//	backlog.go                            where it waits
//	batch.go batch_start.go batch_end.go  to a handler and back
//	series.go                             sends that share one job
//	handler.go invoke.go route.go turn.go what runs user code
//	reservation.go                        memory for the request and its reply
//	gated.go                              answers that wait for registry/cluster
//	completion.go replies.go              back to its caller
//
// The dispatcher's handlers, and its end:
//
//	handlers.go idle.go                   starting and stopping handlers
//	scheduler.go                          when, in pool.go, single.go and keyed.go
//	throttle.go                           how many at once, in a pool
//	shutdown.go restart.go                Shutdown, Stop and a restart
package dispatch
