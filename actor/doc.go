// Package actor runs typed, supervised actors on channels.
//
// A [System] is the root of a tree. [Spawn] adds an actor that takes one
// message at a time from a bounded mailbox, [Loop] one that runs its own loop,
// and [Supervise] a supervisor that groups others under a restart [Policy].
// Each takes a [Parent]: a system, a supervisor, or another actor's [Context].
//
// A [Ref] is an actor's address. [Ref.Send] waits for room, [Ref.TrySend] does
// not, and [Ask] waits for an answer. One goroutine's messages to one actor are
// handled in the order sent. A message that was accepted and never handled is a
// dead letter, which [Config.Observe] sees and [System.Snapshot] counts.
//
// An error or a panic from [Receive] is a crash: it is logged, it fails every
// [Reply] that the actor took and did not answer, and the message is not
// redelivered. The ref and the mailbox outlive the restart. State, timers,
// tasks and children, all reached through the actor's [Scope], do not.
//
// [Handle.Shutdown] ends an actor or a subtree once its mailboxes are empty;
// [Handle.Stop] ends it after the message in hand.
//
// # Files
//
// What callers use:
//
//	system.go spawn.go spec.go    starting systems, supervisors and actors
//	ref.go ask.go handle.go       sending, asking and stopping
//	errors.go                     how those fail
//	event.go snapshot.go          observing
//	crashes.go                    the crashes that a snapshot lists
//
// What runs on an actor's goroutine:
//
//	incarnation.go hibernate.go   one run of an actor, from init to clean-up
//	context.go mailbox.go         taking messages; the stash; dead letters
//	scope.go task.go idle.go      hooks, timers, tasks and watches
//	turn.go                       the mark by which a wait for oneself is refused
//
// What runs on the supervisor loop, the one goroutine that does the work of all supervisors:
//
//	supervisor_loop.go            taking requests
//	alarm.go                      timing back-offs, stops and idle checks
//	tree.go node.go children.go   the tree that it owns
//	start.go restart_history.go   starting, restarting and escalating
//	stop.go end.go                going down, and what comes after
//	probe.go                      asking an actor whether it is busy, or idle
//	event_log.go backlog.go       queueing for the logger and the observer
//	logger.go                     how an actor's lines reach that queue
package actor
