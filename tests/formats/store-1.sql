PRAGMA application_id = 1181438564;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE entries (
                key TEXT PRIMARY KEY, stored_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, payload BLOB NOT NULL
            );
INSERT INTO "entries" VALUES('reply:f6a1c029d9fee33b45d90bc078258ceedcb3a36bcbda5331eaa320dc35308a02','2027-01-02 04:59:55',CAST('{"version":1,"prefix_hash":"51e15fa2c9bd859a04f5c70f0aec6e41f368bc9a1c0a3a1ed1db763946a055f5","query_id":"q1","tail":"question 1\n\nReply by calling the `Answer` tool.","response":{"parts":[{"tool_name":"Answer","args":"{\"text\": \"question 1\"}","tool_call_id":"pyd_ai_421626d229434805ab01458d0bfb5462","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":100,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":10,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:_reply:","model_id":null,"timestamp":"2027-01-02T04:59:55.553960Z","request_timestamp":"2027-01-02T04:59:55.553529Z","duration":"PT0.000472S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"},"failure":null}' AS BLOB));
INSERT INTO "entries" VALUES('documents:ce2c860d8a8cce9dcb3711a2fb6456ded19c0e31078fabfd9e90b339695e644e','2027-01-02 04:59:55',CAST('{"version":1,"text":"[document id=\"doc\"]\n[block rent]\nThe tenant pays 900 euro a month.\n[block term]\nThe lease runs for five years.\n[block pets]\nNo pets may be kept in the flat.\n===END_FIXED_DOCUMENTS==="}' AS BLOB));
INSERT INTO "entries" VALUES('prefix:51e15fa2c9bd859a04f5c70f0aec6e41f368bc9a1c0a3a1ed1db763946a055f5','2027-01-02 04:59:55',CAST('{"version":1,"instructions":"Read.","documents":"documents:ce2c860d8a8cce9dcb3711a2fb6456ded19c0e31078fabfd9e90b339695e644e"}' AS BLOB));
INSERT INTO "entries" VALUES('reply:999a68aa901aab13d9ecca92993f5c7f220490cd696a946eada81461b3b64759','2027-01-02 04:59:55',CAST('{"version":1,"prefix_hash":"51e15fa2c9bd859a04f5c70f0aec6e41f368bc9a1c0a3a1ed1db763946a055f5","query_id":"q2","tail":"question 2\n\nReply by calling the `Answer` tool.","response":{"parts":[{"tool_name":"Answer","args":"{\"text\": \"question 2\"}","tool_call_id":"pyd_ai_7ad7aa45703442278f3cf6a73a1ab37d","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":100,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":10,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:_reply:","model_id":null,"timestamp":"2027-01-02T04:59:55.609289Z","request_timestamp":"2027-01-02T04:59:55.608960Z","duration":"PT0.000361S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"},"failure":null}' AS BLOB));
CREATE TABLE migrations (name TEXT PRIMARY KEY, applied_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);
INSERT INTO "migrations" VALUES('0001_entries','2027-01-02 04:59:55');
CREATE VIEW replies AS SELECT
                key, stored_at,
                json_extract(entry, '$.query_id') AS query_id,
                json_extract(entry, '$.tail') AS tail,
                json_extract(entry, '$.response.model_name') AS model,
                json_extract(entry, '$.response.usage.input_tokens') AS input_tokens,
                json_extract(entry, '$.response.usage.output_tokens') AS output_tokens,
                CAST(json_extract(entry, '$.response.usage.cost') AS REAL) AS cost,
                json_extract(entry, '$.response.parts') AS parts
            FROM (SELECT key, stored_at, CAST(payload AS TEXT) AS entry FROM entries WHERE key GLOB 'reply:*')
            WHERE json_valid(entry);
COMMIT;
