"""What outlasts a conversation: long-term memory and the knowledge base."""
