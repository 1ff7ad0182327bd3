// Command load sends a leaking service the requests that make it leak, from inside the cluster.
// It prints how many were answered rightly, then why it stopped early if it did.
// It depends on the standard library alone.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

const answerTimeout = 2 * time.Minute

func main() {
	address := flag.String("url", "", "the service's /parse route")
	requests := flag.Int("requests", 1, "how many requests to send")
	integers := flag.Int("integers", 1, "integers in a request")
	digits := flag.Int("digits", 1, "digits in an integer")
	interval := flag.Duration("interval", 0, "time from the start of one request to the start of the next")
	mark := flag.String("mark", "", "digits that start each integer, four times over, so that no command line holds the whole marker")
	flag.Parse()

	body, want := randomArray(*integers, *digits, strings.Repeat(*mark, 4)), fmt.Sprintf(`{"items":%d}`, *integers)
	began := time.Now()
	for answered := range *requests {
		time.Sleep(time.Until(began.Add(time.Duration(answered) * *interval)))
		if err := post(*address, body, want); err != nil {
			fmt.Println(answered, err)
			return
		}
	}
	fmt.Println(*requests)
}

func randomArray(integers, digits int, marker string) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	array := []byte{'['}
	for range integers {
		array = append(array, marker...)
		for range digits - len(marker) {
			array = append(array, "123456789"[random.IntN(9)])
		}
		array = append(array, ',')
	}
	array[len(array)-1] = ']'
	return array
}

// post makes one attempt, so that no retry hides a lost request.
func post(address string, body []byte, want string) error {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.GetBody = nil
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && strings.TrimSpace(string(answer)) != want {
		return fmt.Errorf("got %s %q, want %q", response.Status, answer, want)
	}
	return err
}
