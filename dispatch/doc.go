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
// [Origin], [Job], [Table] and [Pipe] are for packages that carry calls.
package dispatch
