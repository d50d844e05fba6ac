// Package inspect looks inside a running system.
//
// Take returns a Snapshot of the system's actors, services, servers and clients.
// Every server offers that same snapshot, and health and reflection, through the
// methods Look, Check and Describe. The subpackage page draws it in a browser.
package inspect
