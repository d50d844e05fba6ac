package conn

import (
	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

// startBuiltin starts health, reflection and the snapshot. They have a table of
// their own, so that an error which lists a server's services names only the user's.
func (s *Server) startBuiltin(root actor.Parent) (*dispatch.Table, error) {
	service, err := inspect.Serve(root, s.table, s.cfg.Inspect)
	if err != nil {
		return nil, err
	}
	return dispatch.NewTable(service)
}

// find prefers the user's services. A built-in method ignores the service's name,
// so a Named target can be checked.
func find(r codec.Route, offered, builtin *dispatch.Table) (*dispatch.Endpoint, *dispatch.Error) {
	e, err := offered.Find(r)
	if err != nil && err.Code == dispatch.UnknownService {
		r.Service = ""
		if e, err := builtin.Find(r); err == nil || err.Code != dispatch.UnknownService {
			return e, err
		}
	}
	return e, err
}
