// Dedupe guards an HTTP handler against duplicate submissions, across replicas.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlocktest"
)

// payments charges each Idempotency-Key once.
func payments(client *redlock.Client, charge func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if key == "" || len(key) > 255 {
			http.Error(w, "Idempotency-Key must have 1 to 255 bytes", http.StatusBadRequest)
			return
		}
		switch err := client.Claim(r.Context(), "payment:"+key, time.Hour, charge); {
		case err == nil:
			w.WriteHeader(http.StatusCreated)
		case errors.Is(err, redlock.ErrDuplicate):
			http.Error(w, "already submitted", http.StatusConflict)
		default:
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}
}

func main() {
	cluster := redlocktest.Start(3, log.Fatal) // in production, redlock.Open
	defer cluster.Close()

	var bankErr error
	charge := func(context.Context) error { return bankErr }
	a, b := payments(cluster.Client(), charge), payments(cluster.Client(), charge)

	post("order 1 to replica A", a, "1")
	post("order 1 again, to B", b, "1")
	bankErr = errors.New("the bank is down")
	post("order 2 while the bank is down", b, "2")
	bankErr = nil
	post("order 2 again", b, "2")
}

func post(what string, replica http.Handler, key string) {
	request, response := httptest.NewRequest(http.MethodPost, "/payments", nil), httptest.NewRecorder()
	request.Header.Set("Idempotency-Key", key)
	replica.ServeHTTP(response, request)
	fmt.Printf("%s: %d %s\n", what, response.Code, http.StatusText(response.Code))
}
