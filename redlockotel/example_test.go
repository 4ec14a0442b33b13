package redlockotel_test

import (
	"log"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlockotel"
)

func ExampleNewObserver() {
	nodes := []string{"redis-a:6379", "redis-b:6379", "redis-c:6379"}

	observer, err := redlockotel.NewObserver(redlockotel.Config{})
	if err != nil {
		log.Fatal(err)
	}
	client, err := redlock.Open(nodes, redlock.WithObserver(observer))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = client.Close() }()
}
