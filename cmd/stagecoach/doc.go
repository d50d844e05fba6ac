// Stagecoach calls, loads and inspects any Stagecoach server, and runs a registry.
// Run "stagecoach help" for its commands.
//
// # Files
//
//	main.go                        the table of commands, parsing and exit codes
//	session.go                     the flags that commands share, and connecting
//	list.go health.go tree.go      one command each
//	call.go load.go top.go
//	registry.go                    the commands registry and names
//	method.go input.go             finding a method by reflection, and reading its body
//	output.go screen.go            printing a peer's text safely; top's terminal
//	dashboard.go                   the tables of top and tree
package main
