package page_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
)

func ExampleHandler() {
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(context.Background()) //nolint:errcheck // The example is over.
	mux := http.NewServeMux()
	mux.Handle("/debug/stagecoach/", page.Handler(sys, page.Config{}))
	server := httptest.NewServer(mux)
	defer server.Close()

	response, err := server.Client().Get(server.URL + "/debug/stagecoach/")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status, response.Header.Get("Content-Type"))
	// Output: 200 OK text/html; charset=utf-8
}
