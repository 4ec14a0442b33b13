package main

import (
	"errors"
	"sync"
	"time"
)

// A shop stands for a database: each read or write is atomic, but a sale is not.
type shop struct {
	mu         sync.Mutex
	left, sold int
	fence      int64 // the highest token that has written
}

var errStale = errors.New("a newer token has written")

// sell reads the stock, takes a payment, and writes the stock back.
func (s *shop) sell(token int64) error {
	left := s.stock()
	if left == 0 {
		return nil
	}
	time.Sleep(5 * time.Millisecond) // the payment
	return s.recordSale(left-1, token)
}

func (s *shop) stock() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left
}

// recordSale is UPDATE ... SET left = ?, fence = token WHERE fence <= token.
func (s *shop) recordSale(left int, token int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token < s.fence {
		return errStale
	}
	s.left, s.sold, s.fence = left, s.sold+1, token
	return nil
}
