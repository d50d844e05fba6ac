package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// catalog is what a server offers. One actor owns it, which never waits for another.
// All others keep a table, and ask for the next when that one says it is replaced.
type catalog struct {
	server   *Server
	services []*dispatch.Service
	table    *bridge.Table
	replaced chan struct{} // of that table
	gateway  gatewayRef    // zero until the first exchange
}

type catalogMessage func(*catalog)

// Undelivered makes no dead letter of a question to a catalog that has ended.
func (catalogMessage) Undelivered() []any { return nil }

func startCatalog(parent actor.Parent, state *catalog) (actor.Ref[catalogMessage], error) {
	return actor.Spawn(parent, actor.Spec{Name: "catalog", Mailbox: 64}, func(*actor.Context[catalogMessage]) (actor.Receive[catalogMessage], error) {
		return func(_ context.Context, m catalogMessage) error {
			m(state) // it outlasts a restart, so the server comes back with the same services
			return nil
		}, nil
	})
}

func askCatalog[T any](ctx context.Context, s *Server, f func(*catalog) T) (T, error) {
	return actor.Ask(ctx, s.catalog, func(r actor.Reply[T]) catalogMessage {
		return func(c *catalog) { r.Send(f(c)) }
	})
}

// offer replaces the table, unless the services cannot be offered together.
func (c *catalog) offer(services []*dispatch.Service) error {
	table, err := bridge.NewTable(services...)
	if err != nil {
		return err
	}
	if c.replaced != nil {
		close(c.replaced)
	}
	c.services, c.table, c.replaced = services, table, make(chan struct{})
	table.Follow(c.replaced, c.server.latestTable)
	return nil
}

// latestTable returns nil once the server has ended.
func (s *Server) latestTable() *bridge.Table {
	table, _ := askCatalog(context.Background(), s, func(c *catalog) *bridge.Table { return c.table })
	return table
}

// add also drops each service that has ended, if a new one has one of its protocols.
func (c *catalog) add(services []*dispatch.Service) error {
	added, err := bridge.NewTable(services...)
	if err != nil {
		return err
	}
	kept := slices.Clone(c.services)
	for _, e := range c.table.Endpoints() {
		if chans.IsClosed(e.Service().Done()) && offers(added, e.Signature().Protocol.Name) {
			kept = without(kept, e.Service())
		}
	}
	return c.offer(append(kept, services...))
}

func (c *catalog) remove(services []*dispatch.Service) error {
	kept := slices.Clone(c.services)
	for i, service := range services {
		if !slices.Contains(c.services, service) {
			return fmt.Errorf("conn: service %d of those to remove is not one that the server offers", i+1)
		}
		kept = without(kept, service)
	}
	return c.offer(kept)
}

func without(services []*dispatch.Service, gone *dispatch.Service) []*dispatch.Service {
	return slices.DeleteFunc(services, func(s *dispatch.Service) bool { return s == gone })
}

func offers(table *bridge.Table, protocol string) bool {
	return len(table.Versions(protocol)) > 0
}

// Add is conn.Server.Add.
func (s *Server) Add(services []*dispatch.Service) error {
	return s.change(func(c *catalog) error { return c.add(services) })
}

// Remove is conn.Server.Remove.
func (s *Server) Remove(services []*dispatch.Service) error {
	return s.change(func(c *catalog) error { return c.remove(services) })
}

func (s *Server) change(f func(*catalog) error) error {
	refusal, err := askCatalog(context.Background(), s, f)
	if err != nil {
		return fmt.Errorf("conn: the server has ended: %w", err)
	}
	return refusal
}
