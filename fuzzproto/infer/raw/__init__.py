"""Turns flows of Ethernet frames or IP packets into sessions, with scapy's layers for their structure."""
