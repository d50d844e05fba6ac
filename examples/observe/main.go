// Observe serves the live page and Prometheus metrics for a small shop under load.
// Every half minute its payments hang for a while, so there is something to see.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
	"github.com/stagecoach/stagecoach/dispatch/otel"
)

func main() {
	web := flag.String("http", "127.0.0.1:6060", "`address` of the page and the metrics")
	rpc := flag.String("listen", "127.0.0.1:1099", "`address` of the shop's server")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, *web, *rpc, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, web, rpc string, out io.Writer) error {
	quiet := zerolog.Nop() // the page shows the crashes
	sys := actor.NewSystem(actor.Config{Logger: &quiet})
	defer sys.Stop(context.WithoutCancel(ctx)) //nolint:errcheck // Nothing here ignores its context.

	metrics := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(metrics))
	if err != nil {
		return err
	}
	telemetry, err := otel.New(otel.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	if err != nil {
		return err
	}
	shop, err := openShop(sys, rpc, telemetry)
	if err != nil {
		return err
	}
	if err := startShoppers(sys, shop.Addr().String(), telemetry); err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("/debug/stagecoach/", page.Handler(sys, page.Config{}))
	mux.Handle("/{$}", http.RedirectHandler("/debug/stagecoach/", http.StatusFound))
	mux.Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	listener, err := net.Listen("tcp", web)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "page     http://%v/debug/stagecoach/\nmetrics  http://%[1]v/metrics\nshop     %v\n", listener.Addr(), shop.Addr())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
