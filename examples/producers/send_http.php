<?php
// ONCEWARD_URL=http://127.0.0.1:3000 php send_http.php REQUEST_ID COMMAND INPUT_JSON
// The scope comes from ONCEWARD_API_KEY, if the server takes keys.
declare(strict_types=1);

/** Returns the status and the answer. Every try has the same key and body, so at most one takes effect. */
function send(string $requestId, string $command, mixed $input): array
{
    if (!preg_match('/^[ -~]{1,255}$/D', $requestId)) {
        throw new InvalidArgumentException('A request_id in a header is 1 to 255 printable ASCII characters.');
    }
    $headers = ['Content-Type: application/json', 'Prefer: wait=10'];
    $headers[] = 'Idempotency-Key: "' . addcslashes($requestId, '"\\') . '"';
    if ($apiKey = getenv('ONCEWARD_API_KEY')) {
        $headers[] = "Authorization: Bearer $apiKey";
    }
    $url = (getenv('ONCEWARD_URL') ?: 'http://127.0.0.1:3000') . '/v1/commands/' . rawurlencode($command);
    $context = stream_context_create(['http' => [
        'method' => 'POST',
        'header' => $headers,
        'content' => json_encode($input, JSON_THROW_ON_ERROR),
        'timeout' => 15,
        'ignore_errors' => true,
        'follow_location' => false,
    ]]);

    foreach ([0, 200, 400, 800, 1600, 3200] as $pauseMs) {
        usleep($pauseMs * 1000);
        $response = @fopen($url, 'r', false, $context);
        if ($response === false) {
            continue;
        }
        $status = (int) explode(' ', stream_get_meta_data($response)['wrapper_data'][0])[1];
        $answer = json_decode((string) stream_get_contents($response));
        if ($status < 500 && $status !== 408 && $answer !== null) {
            return [$status, $answer];
        }
    }
    throw new RuntimeException("No answer for $requestId. It may have run: send it again later, with the same id.");
}

[, $requestId, $command, $inputJson] = $argv;
// Decoded as objects: with arrays, PHP would send {} as [], which is another input.
[$status, $answer] = send($requestId, $command, json_decode($inputJson, flags: JSON_THROW_ON_ERROR));
echo json_encode($answer), "\n";
// 200 has succeeded, and 202 is stored and still to finish. Trying again will not change any other answer.
exit($status < 300 ? 0 : 1);
