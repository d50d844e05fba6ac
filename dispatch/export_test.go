package dispatch

// LowerKeyLimit stands in for the default limit of a keyed service that has had no call.
func (s *Service) LowerKeyLimit(keys int) { s.spec.Handlers = keys }
