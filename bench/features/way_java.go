package features

import (
	"context"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/realm"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// These are the ways on Hadoop's and HBase's wires. Those with Kerberos need realm.Around.
var (
	onHadoop         = onJavaWire(hadoopWire, simple, simple)
	onHadoopToken    = onJavaWire(hadoopWire, token, token)
	onHadoopKerberos = onJavaWire(hadoopWire, realm.ServerSecurity, realm.ClientSecurity)
	onHadoopSigned   = onJavaWire(hadoopWire, onlySigned(realm.ServerSecurity), onlySigned(realm.ClientSecurity))
	onHBase          = onJavaWire(hbaseWire, simple, simple)
	onHBaseKerberos  = onJavaWire(hbaseWire, realm.ServerSecurity, realm.ClientSecurity)
)

func hadoopWire(s sasl.Config) conn.Wire { return hadoop.Wire{Security: s} }
func hbaseWire(s sasl.Config) conn.Wire  { return hbase.Wire{Service: echoProtocol, Security: s} }

// A security returns the settings of one side.
type security func() (sasl.Config, error)

func simple() (sasl.Config, error) { return sasl.Config{}, nil }

func token() (sasl.Config, error) {
	t := sasl.Token{Identifier: []byte("job 7"), Password: []byte("not a secret")}
	return sasl.Config{
		Token:    func(context.Context) (sasl.Token, error) { return t, nil },
		Password: func(context.Context, []byte) (string, []byte, error) { return realm.Client, t.Password, nil },
	}, nil
}

func onlySigned(s security) security {
	return func() (sasl.Config, error) {
		cfg, err := s()
		cfg.Protection = sasl.Integrity
		return cfg, err
	}
}

func onJavaWire(wire func(sasl.Config) conn.Wire, server, client security) way[dispatch.Target] {
	return way[dispatch.Target]{
		offer: func(service *dispatch.Service) (harness.Endpoint, error) {
			cfg, err := server()
			if err != nil {
				return harness.Endpoint{}, err
			}
			return harness.Offer(conn.ServerConfig{Wires: []conn.Wire{wire(cfg)}}, service)
		},
		dial: func(e harness.Endpoint) (dispatch.Target, error) {
			cfg, err := client()
			if err != nil {
				return nil, err
			}
			return conn.Dial(harness.System(), e.Addr, conn.ClientConfig{Wire: wire(cfg)})
		},
	}
}
