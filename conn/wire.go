package conn

import "github.com/stagecoach/stagecoach/conn/internal/wire"

// Wire is a format that a server or a client speaks: Native, or that of package
// hadoop or hbase. Only this module can implement it.
type Wire = wire.Wire

// Native is Stagecoach's own format, and the only one that keeps every promise.
var Native = wire.Native
