-- A psql script. The role owns schema sim, and can make nothing else.
\getenv password SIM_DB_PASSWORD
CREATE ROLE sim LOGIN PASSWORD :'password';
CREATE SCHEMA sim AUTHORIZATION sim;
