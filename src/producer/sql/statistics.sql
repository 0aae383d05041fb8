SELECT json_build_object(
    'jobStatistics', ARRAY(
        SELECT json_build_object(
            'jobId', jobs.id,
            'typeId', type_id,
            'noOfReceivedObjects', messages - messages_before,
            'noOfReceivedBytes', bytes - bytes_before,
            'noOfSentObjects', sent,
            'noOfSentBytes', sent_bytes,
            'noOfFilteredObjects', position - messages_before - sent - dropped,
            'noOfDroppedObjects', dropped,
            'noOfPendingObjects', messages - position)
        FROM producer_jobs jobs JOIN producer_types types ON types.id = type_id
        ORDER BY jobs.id),
    'typeStatistics', ARRAY(
        SELECT json_build_object(
            'typeId', id,
            'noOfReceivedObjects', messages,
            'noOfReceivedBytes', bytes,
            'noOfDiscardedObjects', discarded,
            'noOfBrokenReplies', broken_replies)
        FROM producer_types
        ORDER BY id))
